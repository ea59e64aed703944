description: Skin lesions in dermoscopy.
source: >-
  Get Task 1 from https://challenge.isic-archive.com/data (ISIC_0000000.jpg with ISIC_0000000_segmentation.png),
  or give images/ with masks/.
modality: picture
classes:
  - {name: lesion, lesion: true, aliases: [skin lesion], snomed: ["95324001", Skin lesion]}
