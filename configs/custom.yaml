description: Any CT, MR or 2D data. The classes and the modality are taken from the files.
source: >-
  Give a folder of your own scans or pictures, with the box files of your annotation tool,
  or with masks (images/NAME beside masks/NAME).
