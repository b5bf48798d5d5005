"""DIF-SR's attribute embeddings."""

from torch import Tensor, nn


class AttributeEmbedding(nn.Module):
    """Embeds one categorical field, as the sum of the embeddings of an item's values."""

    values: Tensor

    def __init__(self, values: Tensor, width: int) -> None:
        super().__init__()
        self.register_buffer("values", values, persistent=False)
        self.table = nn.EmbeddingBag(int(values.max()) + 1, width, mode="sum", padding_idx=0)
        nn.init.normal_(self.table.weight, std=0.3)

    def forward(self, rows: Tensor) -> Tensor:
        summed: Tensor = self.table(self.values[rows])
        return summed
