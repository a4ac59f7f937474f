"""Everything is in pyproject.toml but the list of packages, which needs a line of code."""

from setuptools import find_packages, setup

# configs/ stays at the top of the checkout, and is installed as sma/configs.
setup(
    packages=[*find_packages(include=["sma*"]), "sma.configs"],
    package_dir={"sma": "sma", "sma.configs": "configs"},
    package_data={
        "": ["py.typed", "*.json", "*.sql", "*.txt", "*.safetensors", "*.yaml"],
        "sma.data.conversations": ["*/*.txt"],
        "sma.dialogue": ["sensitive/*"],
        "sma.configs": ["*/*.yaml"],
        "sma.reporting.explorer": ["*.html", "*.css", "*.js"],
    },
    include_package_data=False,
)
