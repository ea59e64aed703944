description: Liver and liver tumours in contrast-enhanced CT.
source: >-
  Get LiTS from https://competitions.codalab.org/competitions/17094 (volume-N.nii beside segmentation-N.nii),
  or Task03_Liver from http://medicaldecathlon.com (imagesTr/ and labelsTr/).
modality: CT
classes:
  - {name: liver, snomed: ["10200004", Liver]}
  - name: tumour
    inside: liver
    lesion: true
    aliases: [tumor, cancer, lesion, liver tumour, liver tumor]
    snomed: ["108369006", Neoplasm]
