# Symptom scores for colorectal cancer, after Marshall et al. 2011. The data are SIMULATED: no row is a real patient's.
name: symptoms
simulated: true

tables:
  register: {file: data/register.csv, patient: patient, born: born}
  consultations: {file: data/consultations.csv, patient: patient, date: date, code: code}
  prescriptions: {file: data/prescriptions.csv, patient: patient, date: date, code: code}
  results: {file: data/results.csv, patient: patient, date: date, code: code, value: value}
  diagnoses: {file: data/diagnoses.csv, patient: patient, date: date, code: code}

cohort:
  table: register
  id: patient
  matched: {on: [practice, sex], controls: 7, age_within: 5, records_from: joined, records_to: left}
  include:
    - {column: age, at_least: 30}

features:
  - columns: [age, sex]
  - name: constipation                # the symptom, or a new prescription for it
    days: &two_years [-730, -1]
    any:
      - {table: consultations, codes: [constipation]}
      - {table: prescriptions, codes: [laxative], new_after_days: 365}
  - name: diarrhoea
    days: *two_years
    episodes:
      - {table: consultations, codes: [diarrhoea]}
      - {table: prescriptions, codes: [antimotility], new_after_days: 365}
  - name: abdominal_pain
    days: *two_years
    episodes:
      - {table: consultations, codes: [abdominal_pain]}
      - {table: prescriptions, codes: [antispasmodic], new_after_days: 365}
  - {name: change_in_bowel_habit, days: *two_years, any: {table: consultations, codes: [change_in_bowel_habit]}}
  - {name: rectal_bleeding, days: *two_years, any: {table: consultations, codes: [rectal_bleeding]}}
  - {name: weight_loss, days: *two_years, any: {table: consultations, codes: [weight_loss]}}
  - {name: flatulence, days: *two_years, any: {table: consultations, codes: [flatulence]}}
  - {name: irritable_bowel, days: *two_years, any: {table: consultations, codes: [irritable_bowel]}}
  - {name: thromboembolism, days: *two_years, any: {table: consultations, codes: [thromboembolism]}}
  - {name: positive_occult_blood, days: *two_years, any: {table: consultations, codes: [positive_occult_blood]}}
  - {name: abnormal_rectal_exam, days: *two_years, any: {table: consultations, codes: [abnormal_rectal_exam]}}
  - {name: abdominal_mass, days: *two_years, any: {table: consultations, codes: [abdominal_mass]}}
  - {name: persistent_diarrhoea, days: *two_years, pair: {table: consultations, codes: [diarrhoea]}}
  - name: persistent_bowel_change     # two consultations 35-119 days apart
    days: *two_years
    pair: {table: consultations, codes: [diarrhoea, change_in_bowel_habit]}
  - {name: weight_loss_percent, days: *two_years, percent_fall: {table: results, codes: [weight]}}
  - {nearest: results, days: *two_years, codes: [hb, mcv]}   # the latest of each

outcome: {table: diagnoses, codes: [C18-C20], days: [0, 0], description: colorectal cancer}

split: {develop: [2001-01-01, 2006-07-31], validate: [2006-08-01, 2009-12-31]}

model:
  equation:                           # conditional, since the cohort is matched
    screen: 0.1
    eliminate: 0.05
    must_refer: [{positive_occult_blood: yes}, {abnormal_rectal_exam: yes}, {abdominal_mass: yes}]
    terms:
      - constipation
      - {input: diarrhoea, cuts: [1]}
      - change_in_bowel_habit
      - {input: abdominal_pain, cuts: [1]}
      - rectal_bleeding
      - {input: hb, cuts: [90, 100, 110, 120, 130, 140], reference: 140, if_missing: reference}
      - {input: mcv, cuts: [80, 85], reference: 85, if_missing: reference}
      - name: weight loss
        levels:
          10% or recorded: [{weight_loss_percent: {at_least: 10}}, {weight_loss: yes}]
          5 to 10%: {weight_loss_percent: {at_least: 5, below: 10}, weight_loss: no}
          not known: {weight_loss_percent: {missing: true}, weight_loss: no}
      - flatulence
      - irritable_bowel
      - thromboembolism

comparators: [nice-2005-3, bristol-birmingham, caper, nice-2005-1, nice-2005-2]

bands: {fast_track: 0.33}             # about the sensitivity at which the paper compares scores

report:
  incidence:                          # illustrative: worked back from the paper's PPVs and likelihood ratios
    - {age: 55-59, per_100000: 70}
    - {age: 60-64, per_100000: 110}
    - {age: 65-69, per_100000: 175}
    - {age: 70-74, per_100000: 260}
    - {age: 75-79, per_100000: 335}
    - {age: 80-84, per_100000: 405}
    - {age: 85+, per_100000: 395}
