"""Run, generate and export MONAI bundles."""
