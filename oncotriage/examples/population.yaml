# Case finding in a whole population, after Modarres et al. 2025. The data are simulated.
name: population
simulated: true
tables:
  people: {file: data/people*.parquet, patient: person_id, born: date_of_birth}
  diagnoses: {file: data/diagnoses*.parquet, patient: person_id, date: date, code: icd10}
  visits: {file: data/visits*.parquet, patient: person_id, date: date, code: setting}
  calls: {file: data/calls*.parquet, patient: person_id, date: date, code: symptom}
  conditions: {file: data/conditions*.parquet, patient: person_id, date: date, code: condition}
  deaths: {file: data/deaths*.parquet, patient: person_id, date: date, code: cause}
cohort:
  table: people
  id: person_id
  include:
    - {column: age, at_least: 40, at_most: 74}
    - {present: [sex]}
features:
  - columns: [age, sex, ethnicity, imd_decile, care_board, household, care_home]
    categories: [imd_decile]
  - {flags: diagnoses, each: block, years: [1, 5], words: a diagnosis of}
  - {flags: conditions, each: code, years: ever, words: the long-term condition}
  - {counts: conditions, years: ever, words: a long-term condition}
  - {counts: visits, each: code, years: [1, 5], words: a hospital visit of the kind}
  - {counts: calls, years: [1, 5], words: a helpline call}
  - {counts: calls, each: code, years: [1, 5], words: a helpline call about}
  - counts: calls
    name: cancer_symptom_calls
    words: a helpline call about a cancer-related symptom
    years: [1, 5]
    labels:  # the paper's table 6
      - Abdominal flank groin or back pain or swelling
      - Abdominal pain
      - Abdominal pain pregnant over 20 weeks
      - Abdominal pain rectal bleeding pregnant over 20 weeks
      - Blood in urine
      - Breast lump
      - Breast lump pregnant
      - Breathing problems breathlessness or wheeze
      - Breathing problems breathlessness or wheeze pregnant
      - Chest and upper back pain
      - Constipation
      - Cough
      - Coughing up blood
      - Diarrhoea
      - Difficulty passing urine
      - Easy or unexplained bruising
      - ED Triage chest pain
      - Face neck pain or swelling
      - Fever
      - Genital problems
      - Itch
      - Mouth ulcers
      - Pain and/or frequency passing urine
      - Rectal bleeding
      - Rectal pain swelling lump or itch
      - Skin lumps
      - Skin problems
      - Tiredness fatigue
      - Urinary problems
      - Vaginal bleeding
      - Vaginal discharge
      - Vomiting
      - Vomiting blood
outcome: {table: diagnoses, codes: [C00-C97], exclude: [C44], days: [1, 365]}  # what counts as a cancer
population:
  cut_off: 2021-08-31
  sites: [bladder, head_and_neck, kidney, lymphoma, myeloma, oesophagus, ovary, pancreas, stomach]
  deaths: {table: deaths, later: exclude}  # as in the paper; `keep` uses no knowledge of the future
  capacity: 0.01  # of those at risk; or a number of people
  rules:
    broad:
      ethnicity: {white: [White British, White Irish, Other White]}
  # dask: local
