description: Both lungs in a frontal chest radiograph.
source: >-
  Get the Montgomery set (CXR_png/ with ManualMask/leftMask/ and rightMask/) or the Shenzhen set (CXR_png/ with
  NAME_mask.png) from https://data.lhncbc.nlm.nih.gov/public/Tuberculosis-Chest-X-ray-Datasets,
  or give images/ with masks/.
modality: picture
classes:
  - {name: lungs, aliases: [lung, left, right, left lung, right lung], snomed: ["39607008", Lung]}
