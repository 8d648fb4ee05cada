format: 1
name: cooper-fit
title: Risk-adjusted FIT for bowel screening
kind: logistic
outcome: colorectal cancer or advanced adenoma
citation: Cooper et al., Br J Cancer 2017
caution: This is not a risk of cancer alone. About 72 of the paper's 549 cases were cancers.
population:
  description: Screening participants in England aged 59-75 with a FIT of 20 ug/g or more. Not patients with symptoms.
  limits: {fit: {at_least: 20}, age: {at_least: 59, below: 76}}
inputs:
  fit: {unit: ug/g, description: faecal haemoglobin}
  age: {unit: years}
  sex: {levels: [F, M]}
  history: {levels: [first, responder, non_responder], description: response to earlier screening invitations}
intercept: -4.44
intercept_source: derived
terms:
  - {per: log1p(fit), weight: 0.360}
  - {per: age, weight: 0.02}
  - {name: male, when: {sex: M}, weight: 0.56}
  - {name: previous non-responder, when: {history: non_responder}, weight: 0.82}
  - {name: previous responder, when: {history: responder}, weight: 0.31}
fast_track_from:
  value: 0.39
  source: assumed
  note: >-
    The paper refers as many as a FIT of 160 ug/g does, but its risk threshold is lost from our copy. This one
    refers about as many in the simulated `fit` example. Set your own, as in `cooper-fit@0.35`.
reported_mean_risk: [0.303, 0.303]
notes: The intercept's minus sign is derived. Our copy has lost it, and +4.44 gives a mean risk of 99.9%.
examples:
  - {inputs: {fit: 20, age: 59, sex: F, history: first}, gives: 0.103033, band: standard}
  - {inputs: {fit: 160, age: 75, sex: M, history: non_responder}, gives: 0.566922, band: fast_track}
  - {inputs: {fit: 148, age: 66, sex: M, history: responder}, gives: 0.389699, band: standard}
  - {inputs: {fit: 149, age: 66, sex: M, history: responder}, gives: 0.390271, band: fast_track}
  - {inputs: {fit: 19.9, age: 66, sex: F, history: first}, gives: not_scored}
  - {inputs: {fit: 50, age: 58, sex: F, history: first}, gives: not_scored}
  - {inputs: {fit: 50, age: 76, sex: F, history: first}, gives: not_scored}
