"""Edits that look like one of the bugs, and are right."""

from variants.pieces import Edits

DECOYS: tuple[Edits, ...] = (
    {
        "\n\n    def forward": """
        self.early = [self.$stem, self.$hidden[0]]
        for layer in self.early:
            nn.init.xavier_uniform_(layer.weight)

    def forward"""
    },
    {
        "$Net().to(DEVICE)\n    $optimizer = $make_optimizer($model)": "$Net()\n"
        "    $optimizer = $make_optimizer($model)\n"
        "    $model.to(DEVICE)"
    },
    {"DECAY = $decay": "DECAY = torch.tensor($decay)"},
    {
        "$model.load_state_dict(state)": "keys = $model.load_state_dict(state, strict=False)\n"
        "    assert not keys.missing_keys, keys"
    },
    {
        "best = copy.deepcopy($model.state_dict())": "best = $model.state_dict()\n"
        "            best = {key: value + 0 for key, value in best.items()}"
    },
    {"maps.flatten(1)": "maps.view(-1, 4 * 4 * 4)"},
)
