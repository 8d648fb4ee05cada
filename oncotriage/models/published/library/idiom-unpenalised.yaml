format: 1
name: idiom-unpenalised
title: IDIOM, before shrinkage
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
  - {name: male, when: {sex: M}, weight: 0.94}
  - {per: age, weight: 0.06}
  - {per: mcv, weight: -0.03}
  - {per: hb, weight: -0.03}
fast_track_from: {value: 0.0797, source: derived, note: The paper suggests faster tests for the very high group.}
risk_groups:
  - {name: very low, up_to: 0.0118}
  - {name: low, up_to: 0.0216}
  - {name: moderate, up_to: 0.0424}
  - {name: high, up_to: 0.0797}
  - {name: very high}
reported_mean_risk: [0.055, 0.085]
notes: The risk groups and mean risks are those of the shrunken equation, assumed to serve this one.
examples:
  - {inputs: {age: 70, sex: F, hb: 100, mcv: 80}, gives: 0.0456512}
  - {inputs: {age: 56, sex: F, hb: 118, mcv: 80.3}, gives: 0.0117858, group: very low, band: standard}
  - {inputs: {age: 56, sex: F, hb: 118, mcv: 80.2}, gives: 0.0118208, group: low, band: standard}
  - {inputs: {age: 49, sex: M, hb: 115, mcv: 80.2}, gives: 0.0215414, group: low, band: standard}
  - {inputs: {age: 49, sex: M, hb: 115, mcv: 80.1}, gives: 0.0216048, group: moderate, band: standard}
  - {inputs: {age: 67, sex: F, hb: 95, mcv: 81.6}, gives: 0.0423708, group: moderate, band: standard}
  - {inputs: {age: 67, sex: F, hb: 95, mcv: 81.5}, gives: 0.0424927, group: high, band: standard}
  - {inputs: {age: 65, sex: M, hb: 100, mcv: 81.6}, gives: 0.0795849, group: high, band: standard}
  - {inputs: {age: 65, sex: M, hb: 100, mcv: 81.5}, gives: 0.079805, group: very high, band: fast_track}
  - {inputs: {age: 18, sex: M, hb: 100, mcv: 80}, gives: 0.00537825}
  - {inputs: {age: 17, sex: M, hb: 100, mcv: 80}, gives: not_scored}
