# Risk-adjusted FIT, after Cooper et al. 2017. The data are SIMULATED: no row is a real participant's.
name: fit
simulated: true

tables:
  screening: {file: data/screening.csv, patient: participant, date: kit_date}

cohort:
  table: screening
  id: participant
  include:
    - {column: fit, at_least: 20}

features:
  - columns: [fit, age, sex, history, deprivation]

outcome: {column: advanced_neoplasia, description: colorectal cancer or advanced adenoma}

split: {develop: [2014, 2014], validate: [2016, 2016]}

model:
  equation:
    terms:
      - &fit log1p(fit)
      - age
      - &sex {input: sex, reference: F}
      - &history {input: history, reference: first}
      - deprivation
    force: [age]
    eliminate: 0.1

comparators:
  - fit-threshold@160                   # the first sets the number of referrals
  - network: {terms: [*fit, age, *sex, *history], sizes: [1, 2, 3, 4, 5], decays: [0.01, 0.1]}
  - cooper-fit

bands: {fast_track: 0.33}               # colonoscopy is scarce: refer enough to find a third of the cases
