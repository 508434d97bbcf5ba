"""Our additions to OctoBERT, which let a small model learn on a CPU. The paper uses none of them.

| Setting | Files |
|---|---|
| `model.anchored` | `anchored_decoder`, `box_embedding` |
| `model.fine_grid` | `fine_grid`, `fine_image_encoder` |
| `model.proposal_layers` | `proposals`, `proposing_encoder`, `proposal_decoder`, `packing` |
| `model.absence` | `presence` |
| `model.box_rule` | `box_rules`, `voting` |

`mixin` and `losses` attach them to the model and to its losses. `taught_words` serves `learn`.
docs/departures.md gives the reason for each.
"""
