"""Has PyTorch write pytorch.safetensors, in float64. It needs torch and safetensors."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
x, hidden, cell = torch.randn(3, 4, 2), torch.randn(4, 3, 3), torch.randn(4, 3, 3)
packed = pack_padded_sequence(x, [2, 4, 1], batch_first=True, enforce_sorted=False)
saved = {"x": x, "first.0": hidden, "first.1": cell}

lstm, gru = nn.LSTM(2, 3, num_layers=2, bidirectional=True), nn.GRU(2, 3, num_layers=4)
lstm_y, (saved["lstm.hidden"], saved["lstm.cell"]) = lstm(packed, (hidden, cell))
gru_y, saved["gru.hidden"] = gru(packed, hidden)
for name, layer, y in [("lstm", lstm, lstm_y), ("gru", gru, gru_y)]:
    saved |= layer.state_dict(prefix=f"{name}.weights.")
    saved[f"{name}.y"] = pad_packed_sequence(y, batch_first=True)[0]
saved = {name: tensor.detach().contiguous() for name, tensor in saved.items()}
save_file(saved, Path(__file__).parent / "pytorch.safetensors")
