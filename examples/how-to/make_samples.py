"""Writes the made-up CSV files of the how-to guides into samples/: python examples/how-to/make_samples.py"""

import csv
import math
import random
from datetime import datetime, timedelta
from pathlib import Path

START = datetime(2026, 1, 5)
FOLDER = Path("samples")


def write(name, header, rows):
    with (FOLDER / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def after(time, **span):
    return (time + timedelta(**span)).replace(microsecond=0)


def payments(rng):
    """Half a year of payments. 3% are fraud, and each of those is reported within 30 days."""
    rows, chargebacks, end = [], [], after(START, days=180)
    for number in range(8_000):
        id, time, is_fraud = f"p{number}", after(START, days=number * 180 / 8_000), rng.random() < 0.03
        odds = 0.03 / 0.97 * math.exp(2.5 * rng.gauss(2.5 * is_fraud - 1.25, 1))
        rows.append((id, time, round(rng.lognormvariate(3, 1), 2), round(odds / (1 + odds), 6)))
        if is_fraud and (reported := after(time, days=rng.uniform(1, 29))) < end:
            chargebacks.append((id, reported, "fraud"))
    write("payments.csv", "payment_id paid_at amount fraud_score", rows)
    write("chargebacks.csv", "payment_id reported_at outcome", chargebacks)


def comments(rng):
    """A moderation model's scores. A fifth of the comments are abuse, and the model is too sure of itself."""
    rows = []
    for number in range(20_000):
        is_abuse = rng.random() < 0.2
        odds = (0.25 * math.exp(2.2 * rng.gauss(2.2 * is_abuse - 1.1, 1))) ** 1.5
        rows.append((f"c{number}", round(odds / (1 + odds), 6), "abuse" if is_abuse else "fine"))
    write("comments.csv", "comment_id score outcome", rows)


def orders(rng):
    """Two weeks of orders. Errors are larger in the hills, and double everywhere in the second week."""
    rows = []
    for number in range(4_000):
        zone, eta = rng.choice(["centre", "centre", "hills"]), rng.randrange(20, 60)
        spread = (5 if zone == "hills" else 2) * (1 if number < 2_000 else 2)
        time, minutes = after(START, minutes=5 * number), round(max(5, rng.gauss(eta, spread)), 1)
        rows.append((f"o{number}", zone, time, eta, after(time, minutes=minutes), minutes))
    write("orders.csv", "order_id zone ordered_at eta delivered_at minutes", rows)


def forecasts(rng):
    """Each morning, two stores forecast their sales for three days. Demand is a random walk."""
    days, sold = 500, {"north": [200], "south": [600]}
    for history in sold.values():
        for _ in range(days + 2):
            history.append(round(history[-1] + rng.gauss(0, history[0] / 50)))
    rows = []
    for day in range(days):
        for store, history in sold.items():
            for step in (1, 2, 3):
                made, known = after(START, days=day).date(), after(START, days=day + step, hours=-1)
                rows.append((store, made, step, history[day], history[day + step], known))
    write("forecasts.csv", "store made_on step forecast sold known_at", rows)


def readings(rng):
    """A detector's scores for two pumps, on different scales. One pump fails in the last half hour."""
    rows = []
    for minute in range(2_000):
        for pump, scale in (("a", 1), ("b", 10)):
            fault = 4 * (pump == "a" and minute >= 1_970)
            score = round(scale * abs(rng.gauss(fault, 1)), 3)
            rows.append((f"{pump}{minute}", pump, after(START, minutes=minute), score))
    write("readings.csv", "reading_id pump read_at score", rows)


def tickets(rng):
    """Support tickets that two models route to a team. The true team is known a few hours later."""
    teams, rows, resolved = ["billing", "delivery", "refund"], [], []
    for number in range(1_500):
        id, time, team = f"t{number}", after(START, minutes=10 * number), rng.choice(teams)
        for model, skill in (("v1", 1.5), ("v2", 2.2)):
            weights = [math.exp(skill * rng.gauss(skill * (each == team), 1)) for each in teams]
            rows.append((id, time, model, *(round(weight / sum(weights), 4) for weight in weights)))
        resolved.append((id, after(time, hours=rng.uniform(1, 6)), team))
    write("tickets.csv", "ticket_id opened_at model p_billing p_delivery p_refund", rows)
    write("resolved.csv", "ticket_id resolved_at team", resolved)


def trips(rng):
    """Two days of trips. On Monday 200 labels are in seconds by mistake, and one file corrects them."""
    header, corrections = "trip_id time eta minutes", []
    for day, name in enumerate(["monday", "tuesday"]):
        rows = []
        for number in range(1_000):
            id, eta = f"{name[:3]}{number}", rng.randrange(20, 60)
            minutes = round(rng.gauss(eta, 3), 1)
            if name == "monday" and 600 <= number < 800:
                corrections.append((id, after(START, hours=23), "", minutes))
                minutes = round(minutes * 60)
            rows.append((id, after(START, days=day, minutes=number), eta, minutes))
        write(f"{name}.csv", header, rows)
    write("corrections.csv", header, corrections)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for make in (payments, comments, orders, forecasts, readings, tickets, trips):
        make(random.Random(0))
