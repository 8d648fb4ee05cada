format: 1
name: idiom
title: IDIOM, with lasso shrinkage
kind: logistic
outcome: gastrointestinal cancer
citation: Almilaji et al., Diagn Progn Res 2021, doi:10.1186/s41512-021-00112-8
caution: >-
  The coefficients were printed to two decimals, which alone can move a risk tenfold. Unless it has been
  updated on local data, treat the risk as an approximation, and rule nobody out on it.
population:
  description: >-
    Adults referred with confirmed iron deficiency anaemia, before iron therapy. The inputs cannot show iron
    deficiency: select those patients first.
  limits: {age: {at_least: 18}}
inputs:
  age: {unit: years}
  sex: {levels: [F, M]}
  hb: {unit: g/L, description: haemoglobin}
  mcv: {unit: fL, description: mean cell volume of the same sample}
intercept: -1.84
terms:
  - {name: male, when: {sex: M}, weight: 0.89}
  - {per: age, weight: 0.05}
  - {per: mcv, weight: -0.03}
  - per: hb
    weight: -0.03
    source: derived
    note: >-
      Printed as -0.06, a misprint: the paper's odds ratio of 1.03 for each g/L less means -0.03.
fast_track_from: {value: 0.0797, source: derived, note: The paper suggests faster tests for the very high group.}
risk_groups:
  - {name: very low, up_to: 0.0118}
  - {name: low, up_to: 0.0216}
  - {name: moderate, up_to: 0.0424}
  - {name: high, up_to: 0.0797}
  - {name: very high}
reported_mean_risk: [0.055, 0.085]
examples:
  - {inputs: {age: 70, sex: F, hb: 100, mcv: 80}, gives: 0.0232029}
  - {inputs: {age: 68, sex: F, hb: 118, mcv: 81.6}, gives: 0.0117975, group: very low, band: standard}
  - {inputs: {age: 68, sex: F, hb: 118, mcv: 81.5}, gives: 0.0118325, group: low, band: standard}
  - {inputs: {age: 60, sex: M, hb: 115, mcv: 80.5}, gives: 0.0215625, group: low, band: standard}
  - {inputs: {age: 60, sex: M, hb: 115, mcv: 80.4}, gives: 0.0216259, group: moderate, band: standard}
  - {inputs: {age: 80, sex: F, hb: 95, mcv: 81.0}, gives: 0.0422898, group: moderate, band: standard}
  - {inputs: {age: 80, sex: F, hb: 95, mcv: 80.9}, gives: 0.0424114, group: high, band: standard}
  - {inputs: {age: 79, sex: M, hb: 100, mcv: 81.6}, gives: 0.0795849, group: high, band: standard}
  - {inputs: {age: 79, sex: M, hb: 100, mcv: 81.5}, gives: 0.079805, group: very high, band: fast_track}
  - {inputs: {age: 18, sex: M, hb: 100, mcv: 80}, gives: 0.00427793}
  - {inputs: {age: 17, sex: M, hb: 100, mcv: 80}, gives: not_scored}
