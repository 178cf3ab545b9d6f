import torch
import torch.distributed as dist

import ddpstream as ds

dataset = [(x, 2 * x) for x in torch.linspace(0, 1, 1001)[:, None]]  # Or any Dataset
batches = ds.source(dataset) | ds.Shuffle(0) | ds.RankShard() | ds.Batch(32) | ds.ToTensor()
loader = ds.Loader(batches)  # In place of a DataLoader

model: torch.nn.Module = torch.nn.Linear(1, 1)
if dist.is_torchelastic_launched():
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)

optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
for x, y in loader:  # Each pass is the next epoch.
    optimizer.zero_grad()
    loader.weigh((model(x) - y).square().mean()).backward()  # Ranks' batches may differ in size.
    optimizer.step()

seen = loader.gather([x for x, y in loader])
print(f"All ranks together saw {len(seen)} samples, {len(seen.unique())} of them different.")
