# The independent implementations that the tests compare Ridge with, and the Python linters.
name: ridge-oracles
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytest
  - numpy
  - pillow
  - pytorch-cpu
  - transformers>=5.2
  - tokenizers
  - sentencepiece
  - safetensors
  - huggingface_hub
  - jinja2
  - gguf
  - llama.cpp=*=cpu*
  - openai
  - anthropic
  - ollama=*=cpu*
  - ollama-python
  - jsonschema
  - ruff
  - mypy
  - pytest-xdist
  - python-xxhash
