# Real patients: residents of Olmsted County, Minnesota, aged 50 or over (Dispenzieri et al., Mayo Clin Proc 2012),
# from R's `survival` package. The outcome is death from cancer within five years of the blood test.
name: flchain

tables:
  people:
    file: data/flchain.csv
    patient: person
    date: sample_year
    units: {creatinine: mg/dL, kappa: mg/dL, lambda: mg/dL}

cohort: {table: people, id: person}

features:
  - columns: [age, sex, kappa, lambda, creatinine, mgus]

outcome: {column: cancer_death_5y}

split: {develop: [1995, 1996], validate: [1997, 2003]}
