# Cancer risk in iron deficiency anaemia, after Almilaji et al. 2021. The data are SIMULATED: no row is a real patient's.
name: idiom
simulated: true

tables:
  clinics: {file: data/clinic_*.csv, patient: patient, date: seen}

cohort:
  table: clinics
  id: patient
  include:
    - {column: age, at_least: 18}

features:
  - columns: [age, sex, hb, mcv]

outcome: {column: gi_cancer, description: gastrointestinal cancer}

split: {develop: [2004, 2015], validate: [2016, 2019]}   # the home clinic, then two others

model:
  equation: {penalty: lasso}

comparators:
  - idiom
  - idiom-unpenalised
  - {published: idiom, update: closed_test}

report:
  site: site
