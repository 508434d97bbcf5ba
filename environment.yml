name: octobert
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  # conda picks the CUDA build on a machine with an NVIDIA driver, and the CPU build elsewhere.
  - pytorch>=2.11
  - torchvision
  - timm
  - transformers>=5,<6
  - accelerate
  - safetensors
  - lxml
  - numpy
  - scipy
  - pandas
  - statsmodels
  - pillow
  - pydantic>=2
  - pyyaml
  - tqdm
  - filelock
  - matplotlib-base
  - seaborn-base
  - tabulate
  - jinja2
  - spacy
  - spacy-model-en_core_web_sm
  - jupyterlab
  - ipykernel
  - papermill
  - nbval
  - pytest
  - ruff
  - mypy
  - pip
