"""What is measured on each model. Every experiment gives a table of outcomes, and no verdict."""
