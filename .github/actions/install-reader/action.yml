name: Install factbench for reading results
description: Installs what reading results needs, which leaves out torch.

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    - shell: bash
      run: |
        pip install -c constraints.txt filelock jinja2 numpy pandas platformdirs pydantic rich scipy typer
        pip install --no-deps .
