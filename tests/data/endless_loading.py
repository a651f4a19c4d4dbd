"""Waits for workers that are stuck, until `test_loader.py` interrupts it."""

import time

from irgrad import io


class Stuck(io.Dataset):
    def __len__(self):
        return 100

    def __getitem__(self, index):
        time.sleep(0 if index < 2 else 60)
        return index


for batch in io.DataLoader(Stuck(), num_workers=2):
    if batch.item() == 1:
        print("loading", flush=True)
