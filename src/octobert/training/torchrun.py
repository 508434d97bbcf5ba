"""Run torchrun with no traceback of its own, which would bury the trainers' error messages."""

import sys

if __name__ == "__main__":
    from torch.distributed.run import main

    sys.excepthook = lambda *_: None
    main()
