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
  - safetensors
  - lxml
  - numpy
  - scipy
  - pandas
  - openpyxl
  - scikit-learn>=1.8
  - statsmodels
  - pillow>=11.3
  - pydantic>=2.7
  - pyyaml
  - tqdm
  - typer>=0.19
  - filelock
  - matplotlib-base
  - seaborn-base
  - tabulate
  - jinja2
  - latex2mathml
  - myst-nb>=1.2
  # The menu buttons depend on both themes. After a change, run tests/report/test_book.py.
  - sphinx-book-theme=1.4.0
  - pydata-sphinx-theme=0.20.0
  - spacy
  - spacy-model-en_core_web_sm
  - jupyterlab
  - ipykernel
  - ipywidgets>=7.7
  - papermill
  - nbval
  - pytest
  - pytest-xdist
  - ruff
  - mypy
  - pip
