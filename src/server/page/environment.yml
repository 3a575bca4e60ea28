# The page's libraries, marked and CodeMirror, which conda-forge has only inside nbclassic. ./dev installs these two
# packages without their dependencies, and runs neither. Python is here because conda unpacks nbclassic into its folder.
name: ridge-page
channels:
  - conda-forge
dependencies:
  - nbclassic=1.3.3
  - python=3.12
