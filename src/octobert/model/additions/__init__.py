"""Our additions to OctoBERT. The paper's model uses none of them."""
