from octobert.cli import main

raise SystemExit(main())
