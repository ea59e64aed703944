description: The spleen in portal-venous CT.
source: Get Task09_Spleen from http://medicaldecathlon.com (imagesTr/ and labelsTr/).
modality: CT
classes:
  - {name: spleen, snomed: ["78961009", Spleen]}
