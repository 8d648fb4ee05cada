format: 1
name: nice-2005-2
title: NICE 2005 referral rules (superseded), reading 2
kind: rules
outcome: colorectal cancer
citation: NICE referral guidelines for suspected cancer 2005, as read in Marshall et al., Gut 2011
caution: Superseded guidance, kept for comparison. Do not use it to decide care.
population:
  description: Primary-care patients aged 30 or more. Findings and results are those of the last two years.
  limits: {age: {at_least: 30}}
inputs:
  age: {unit: years}
  sex: {levels: [F, M]}
  persistent_diarrhoea: {finding: true, description: "two consultations for diarrhoea 35-119 days apart"}
  rectal_bleeding: {finding: true}
  hb: {unit: g/L, optional: true, description: the latest haemoglobin}
  mcv: {unit: fL, optional: true, description: the latest mean cell volume}
  positive_occult_blood: {finding: true}
  abnormal_rectal_exam: {finding: true}
  abdominal_mass: {finding: true}
terms:
  - name: loose stools and bleeding, over 40
    when: {persistent_diarrhoea: yes, rectal_bleeding: yes, age: {above: 40}}
    weight: 1
  - name: loose stools, over 60
    when: {persistent_diarrhoea: yes, age: {above: 60}}
    weight: 1
  - name: bleeding, over 60
    when: {rectal_bleeding: yes, age: {above: 60}}
    weight: 1
  - name: microcytic anaemia in a man
    when: {sex: M, hb: {below: 110}, mcv: {below: 80}}
    weight: 1
  - name: microcytic anaemia in a woman over 52
    when: {sex: F, age: {above: 52}, hb: {below: 100}, mcv: {below: 80}}
    weight: 1
must_refer:
  when: [{positive_occult_blood: yes}, {abnormal_rectal_exam: yes}, {abdominal_mass: yes}]
  score: 100
fast_track_from: {value: 1}
notes: This reading takes two consultations for diarrhoea as six weeks of loose stools.
# A finding that an example leaves out is absent, and a result not known.
examples:
  - {inputs: {age: 40, sex: F, persistent_diarrhoea: yes, rectal_bleeding: yes}, gives: 0, band: standard}
  - {inputs: {age: 41, sex: F, persistent_diarrhoea: yes, rectal_bleeding: yes}, gives: 1, band: fast_track}
  - {inputs: {age: 60, sex: M, persistent_diarrhoea: yes}, gives: 0, band: standard}
  - {inputs: {age: 61, sex: M, persistent_diarrhoea: yes}, gives: 1, band: fast_track}
  - {inputs: {age: 60, sex: F, rectal_bleeding: yes}, gives: 0, band: standard}
  - {inputs: {age: 61, sex: F, rectal_bleeding: yes}, gives: 1, band: fast_track}
  - {inputs: {age: 61, sex: F, persistent_diarrhoea: yes, rectal_bleeding: yes}, gives: 3, band: fast_track}
  - {inputs: {age: 45, sex: M, hb: 110, mcv: 79}, gives: 0, band: standard}
  - {inputs: {age: 45, sex: M, hb: 109, mcv: 80}, gives: 0, band: standard}
  - {inputs: {age: 45, sex: M, hb: 109, mcv: 79.9}, gives: 1, band: fast_track}
  - {inputs: {age: 45, sex: M, hb: 109}, gives: 0, band: standard}
  - {inputs: {age: 52, sex: F, hb: 99, mcv: 79}, gives: 0, band: standard}
  - {inputs: {age: 53, sex: F, hb: 100, mcv: 79}, gives: 0, band: standard}
  - {inputs: {age: 53, sex: F, hb: 99, mcv: 80}, gives: 0, band: standard}
  - {inputs: {age: 53, sex: F, hb: 99, mcv: 79.9}, gives: 1, band: fast_track}
  - {inputs: {age: 30, sex: M, positive_occult_blood: yes}, gives: 100, band: fast_track}
  - {inputs: {age: 30, sex: M, abnormal_rectal_exam: yes}, gives: 100, band: fast_track}
  - {inputs: {age: 30, sex: M, abdominal_mass: yes}, gives: 100, band: fast_track}
  - {inputs: {age: 29, sex: M}, gives: not_scored}
