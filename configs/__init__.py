"""Task presets. This folder is installed as `weakmed_monai.presets`."""
