description: A white blood cell and its nucleus in a blood smear.
source: >-
  Get the images from https://github.com/zxaoyou/segmentation_WBC (001.bmp beside its mask 001.png),
  or give images/ with masks/.
modality: picture
classes:
  - {name: cell, aliases: [cytoplasm, wbc, white blood cell, leukocyte], snomed: ["52501007", Leukocyte]}
  - {name: nucleus, inside: cell, aliases: [nuclei], snomed: ["84640000", Nucleus]}
encodings:
  - {0: background, 128: cell, 255: nucleus}
