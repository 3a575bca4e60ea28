# Runs the completions, and what `ridge connect` prints for Windows.
name: ridge-powershell
channels:
  - conda-forge
dependencies:
  - powershell
