format: 1
name: fit-threshold
title: FIT alone, at a threshold
kind: points
outcome: colorectal cancer or advanced adenoma
citation: The comparator in Cooper et al., Br J Cancer 2017
caution: The threshold is 10 ug/g unless another is named, as in fit-threshold@160.
population: {description: Anyone with a quantitative faecal immunochemical test.}
inputs:
  fit: {unit: ug/g, description: faecal haemoglobin}
terms:
  - {per: fit, weight: 1}
fast_track_from:
  value: 10
  source: assumed
  note: The usual threshold for patients with symptoms. The paper studied screening, at 150 to 180 ug/g.
examples:
  - {inputs: {fit: 0}, gives: 0, band: standard}
  - {inputs: {fit: 9.9}, gives: 9.9, band: standard}
  - {inputs: {fit: 10}, gives: 10, band: fast_track}
