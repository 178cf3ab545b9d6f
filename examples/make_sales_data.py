"""Writes made-up monthly sales as CSV, for the guide to forecasting: make_sales_data.py FILE

Thirty shops of very different sizes open one after the other, and a tenth of their months are
missing. Sales end in December 2023, and prices and offers are planned for two months more.
"""

import csv
import datetime as dt
import random
import sys
from collections.abc import Iterator

MONTHS = [dt.date(2021 + i // 12, i % 12 + 1, 1) for i in range(38)]
HEADER = "shop,month,city,area,price,offer,sales,returns,stock,importance"


def rows(draw: random.Random) -> Iterator[list[object]]:
    for shop in range(30):
        for month in MONTHS[shop:]:
            if month < MONTHS[35] and draw.random() < 0.1:
                continue
            price, offer = round(draw.uniform(1, 3), 2), draw.choice(["none", "flyer"])
            demand = 10 - 2 * price + (3 if offer == "flyer" else 0)
            sales = round(10 * 2 ** (shop % 8) * demand * draw.gauss(1, 0.02))
            returns = sales // 9 if draw.random() < 0.7 else None
            past = [sales, returns, draw.randrange(100), 1 + shop % 3]
            known = [f"s{shop}", month, f"c{shop % 4}", 100 + shop, price, offer]
            yield [*known, *(past if month <= MONTHS[35] else [None] * 4)]


def main(path: str) -> None:
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([HEADER.split(","), *rows(random.Random(0))])


if __name__ == "__main__":
    main(*sys.argv[1:])
