description: Cell nuclei in microscopy, with a box for each nucleus.
source: >-
  Get stage1_train of the 2018 Data Science Bowl from https://bbbc.broadinstitute.org/BBBC038 (ID/images/ and
  ID/masks/, with a file for each nucleus), or give images/ with masks/ that hold a number for each nucleus.
modality: picture
instances: true
classes:
  - {name: nucleus, aliases: [nuclei], snomed: ["84640000", Nucleus]}
