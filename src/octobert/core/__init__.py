"""What every other package uses: settings, errors, files, the cache and the model hub."""

from octobert.core.errors import NotRecorded
from octobert.core.settings import ModelSettings
from octobert.core.storage import NORMS, ROOT
