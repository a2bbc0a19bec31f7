"""A bank as its systems export it: an account feed with balances and a card feed, as text, with the truth beside them.

Balances, card debts and instalments carry over, so the months come in order.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from nudge_core.numeric.arrays import Array
from nudge_core.synthetic import households, wording
from nudge_core.synthetic.bank import DAY, trouble
from nudge_core.synthetic.high_street import CITIES, TRADES, HighStreet, full_names
from nudge_core.synthetic.people import BankPlan, customer_file, ground_truth
from nudge_core.synthetic.raw_month import CARD, CURRENT, SECOND, MonthRows, RawMonth, export
from nudge_core.synthetic.shops import BONUS, CATEGORIES, season

FRIENDS = 6
OTHER_ROWS = 22  # bills, pay, transfers and cash, in a typical month
# The share of each category that isn't spent in shops.
BILLED = {"home": 0.85, "education": 0.8, "communication": 1.0, "fees_taxes": 1.0, "unclassified": 1.0}
BOOKMAKERS = np.array(["BETANO", "BET365", "SUPERBET", "PALPITAO BET", "GOLDEOURO"])
CARD_RATE, OVERDRAFT_RATE = 0.13, 0.08


class RawBank:
    """The same plan always gives the same bank."""

    def __init__(self, plan: BankPlan) -> None:
        self.plan, rng = plan, np.random.default_rng([plan.seed, 7])
        self._people, self._tastes = households.draw_households(plan)
        self._street, self._friends = HighStreet(rng, plan.customers), full_names(rng, FRIENDS * plan.customers)
        self._bills = households.draw_bills(self._people, self._tastes, plan)
        self._plans = households.draw_subscriptions(self._people, plan)
        self.customers = customer_file(self._people, plan).assign(name=self._people.name)
        self.truth = ground_truth(self._people, plan, households.RAW_TROUBLES)
        first = np.datetime64(plan.start, "M")
        self.subscriptions = self._plans[["merchant", "price"]].assign(
            customer_id=self._people.customer_id.to_numpy()[self._plans.person],
            **{
                name: pd.Series((first + steps.to_numpy()).astype("datetime64[s]")).where(
                    steps.between(1, plan.months - 1)
                )
                for name, steps in (("starts", self._plans.starts), ("rises", self._plans.rises))
            },
        )

    def months(self) -> Iterator[RawMonth]:
        count = self.plan.customers
        balances, owed, later = np.full((count, 2), np.nan), np.zeros(count), pd.DataFrame()
        dips, lowest = np.zeros(count), np.zeros(count)
        for step in range(self.plan.months):
            month = MonthRows(self.plan, self._people, step)
            for draw in (self._earn, self._pay_bills, self._shop, self._buy_in_parts, self._gamble, self._move):
                draw(month)
            self._settle_card(month, owed)
            people = month.people
            charged = OVERDRAFT_RATE * np.minimum(lowest[people.index], 0)
            month.add(people.index, np.where(charged < -1, charged, 0), "fees_taxes.interest", 2, what="overdraft")
            rows = pd.concat([later, *month.parts], ignore_index=True)
            later, rows = rows[rows.step > step], rows[(rows.step == step) & rows.person.isin(people.index)]

            dips, earlier_dips = self._dips(rows), dips
            is_new = people.index[np.isnan(balances[people.index, CURRENT])]
            balances[is_new] = np.round((people.cushion * people.income)[is_new] - dips[is_new], 2).to_numpy()[:, None]
            # The second account has enough to cover a deficit in every month.
            balances[is_new, SECOND] = np.round((6 + self.plan.months) * people.income[is_new], 2)
            earlier_dips[is_new] = dips[is_new]
            rows = pd.concat([rows, *self._top_up(month, balances[:, CURRENT] + earlier_dips)], ignore_index=True)
            lowest = np.nan_to_num(balances[:, CURRENT] + self._dips(rows))
            owed -= np.bincount(rows.person, rows.amount * (rows.account == CARD), count)
            yield export(month, self._people, rows, balances)

    def _dips(self, rows: pd.DataFrame) -> Array:
        """How far below its opening balance each current account goes."""
        own = rows.loc[rows.account == CURRENT, ["person", "second", "amount"]].sort_values("second", kind="stable")
        lows = own.groupby("person").amount.cumsum().groupby(own.person).min()
        return np.minimum(lows.reindex(range(self.plan.customers), fill_value=0).to_numpy(), 0)

    def _earn(self, month: MonthRows) -> None:
        people, rng = month.people, month.rng
        swing = people.income_swing * self.plan.noise
        pay = (
            people.income
            * rng.lognormal(-(swing**2) / 2, swing)
            * (1 - trouble(people, "income_drop", month.step, 0.25, 0.65))
        )
        weekday = (month.first.weekday() + people.payday - 1) % 7
        payday = people.payday + np.where(weekday > 4, 7 - weekday, 0)
        bonus = (BONUS.get(month.first.month, 1.0) - 1) * people.income
        for kinds, amount, day in (
            (["once"], pay, payday),
            (["twice"], 0.6 * pay, payday),
            (["twice"], 0.4 * pay, (payday + 14) % 28 + 1),
            (["once", "twice"], bonus, payday * 0 + 19),
        ):
            paid = people.pay.isin(kinds)
            month.add(
                people.index[paid],
                amount[paid],
                "income.salary",
                day[paid],
                rail="salary",
                merchant=people.employer[paid],
            )
        paid = people.pay == "pension"
        month.add(people.index[paid], (pay + bonus)[paid], "income.pension", payday[paid], what="pension")
        for client in range(3):
            paid = people.index[people.pay == "fees"]
            month.add(paid, pay[paid] / 3, "income", rail="pix_in", text=self._friends[paid * FRIENDS + client])

    def _pay_bills(self, month: MonthRows) -> None:
        people, rng, step = month.people, month.rng, month.step
        due = self._bills[step % self._bills.every == self._bills.phase]
        price = due.price * rng.lognormal(0, due.swing)
        month.add(due.person, -price, due.label, due.day, rail=due.rail, merchant=due.merchant)
        held = self._plans[self._plans.starts <= step].reset_index(drop=True)
        price = np.where(held.rises <= step, np.floor(held.price * 1.18) + 0.9, held.price)
        card = {"account": CARD, "rail": "card", "merchant": held.merchant, "mcc": held.mcc}
        month.add(held.person, -price, held.label, held.day, text=self._referenced(rng, held.text), **card)
        paying = people[people.index % 3 == 0]
        month.add(paying.index, np.full(len(paying), -19.9), "fees_taxes.bank_fee", 15, what="fee")
        paying = people[(people.index % 2 == 0) & (month.first.month == 2)]
        month.add(paying.index, -0.12 * paying.income, "fees_taxes.tax", 18, what="tax")
        month.add(people.index, -people.income * people.debt_rate, "debt.loan", people.bill_day, what="repayment")
        # Growing debt is a new loan every other month, each repaid from the next.
        is_due = (people.role == "debt_growth") & (step - people.starts + 1).isin((0, 2, 4))
        borrowing = people[is_due]
        part = (borrowing.income * (0.04 + 0.05 * borrowing.strength)).round(2)
        month.add(borrowing.index, (8 * part).round(-2), "transfer.loan", 3, what="loan")
        for ahead in range(1, 13):
            month.add(borrowing.index, -part, "debt.loan", 3, what="repayment", step=step + ahead)

    @staticmethod
    def _referenced(rng: np.random.Generator, text: pd.Series) -> pd.Series:
        return text + wording.references(rng, len(text)).where(text.str.endswith(("*", " ")), "")

    def _buy(self, month: MonthRows, person: Array, amount: Array, trade: Array, on_card: Array) -> pd.DataFrame:
        rng, count = month.rng, len(person)
        shop = self._street.shops.take(self._street.choose(rng, person, trade)).reset_index(drop=True)
        is_online, is_pix = shop.other_terminal.notna(), ~on_card & (rng.random(count) < 0.4)
        branch = pd.Series(person % 89 * 7 + 12).astype("str")
        text = shop.terminal.where(~is_online | (rng.random(count) < 0.6), shop.other_terminal)
        text = self._referenced(rng, text.where(is_online | ~shop.is_chain, text + " " + branch))
        city = pd.Series(CITIES, dtype="str").take(person % len(CITIES)).reset_index(drop=True)
        return month.add(
            person,
            -amount,
            shop.label,
            account=np.where(on_card, CARD, CURRENT),
            rail=pd.Series(["debit", "pix_shop", "card"], dtype="str").take(is_pix + 2 * on_card),
            merchant=shop.name,
            text=text.where(~is_pix, shop.name),
            mcc=shop.mcc,
            city=city.where(~is_online & (rng.random(count) < 0.6), ""),
        )

    def _shop(self, month: MonthRows) -> None:
        people, rng, noise = month.people, month.rng, self.plan.noise
        n, income = len(people), people.income.to_numpy()
        in_shops = 1 - CATEGORIES.index.map(BILLED).fillna(0).to_numpy()
        budget = (income * people.spend_rate.to_numpy() * rng.lognormal(0, 0.05 * noise, n))[:, None] * in_shops
        budget *= self._tastes[people.index] * season(month.first.month)
        budget *= rng.lognormal(0, CATEGORIES.swing.to_numpy() * noise, budget.shape)
        extra = trouble(people, "category_rise", month.step, 0.12, 0.30)
        extra += trouble(people, "chronic_excess", month.step, 0.18, 0.35) * np.where(people.category == "food", 2, 1)
        budget[np.arange(n), CATEGORIES.index.get_indexer(people.category)] += extra * income

        category = CATEGORIES.index.get_indexer(TRADES.category)
        often = CATEGORIES.purchase_share.to_numpy()[category] * TRADES.share.to_numpy() * in_shops[category] ** 0.5
        often *= max(self.plan.transactions_per_month - OTHER_ROWS, 5) / often.sum()
        counts = rng.poisson(people.pace.to_numpy()[:, None] * often)
        leading = np.unique(category, return_index=True)[1]
        counts[:, leading] = np.maximum(counts[:, leading], 1)
        who, trade = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(TRADES))
        cell = who * len(CATEGORIES) + category[trade]
        weight = rng.lognormal(0, 0.6, len(who)) * TRADES["size"].to_numpy()[trade]
        amount = budget.ravel()[cell] * weight / np.bincount(cell, weight)[cell]
        on_card = rng.random(len(who)) < (people.card_rate * people.has_card * 1.25).to_numpy()[who]
        amount *= 1 + on_card * trouble(people, "card_surge", month.step, 0.7, 1.8)[who]
        bought = self._buy(month, people.index.to_numpy()[who], amount, trade, on_card)

        back = bought[(bought.account == CARD) & (rng.random(len(bought)) < 0.004)]
        day = back.second // DAY + 1 + rng.integers(1, 12, len(back))
        self._refund(month, back, np.where(day > month.days, day - month.days, day), month.step + (day > month.days))
        twice = bought[(rng.random(len(bought)) < 0.0001) & (bought.rail != "pix_shop")]
        month.parts.append(twice.assign(second=twice.second + 40))

    @staticmethod
    def _refund(month: MonthRows, bought: pd.DataFrame, day: Any, step: Any) -> None:
        same = {
            "account": CARD,
            "merchant": bought.merchant,
            "text": "ESTORNO " + bought.text.str[: wording.NAME_WIDTH],
        }
        month.add(bought.person, -bought.amount, bought.label, day, step=step, **same)

    def _buy_in_parts(self, month: MonthRows) -> None:
        rng, goods = month.rng, np.flatnonzero(TRADES.label.str.endswith("goods"))
        buyers = month.some(0.05 * self.plan.noise * month.people.has_card)
        count = len(buyers)
        parts, is_numbered = rng.choice([3, 4, 6, 10], count), rng.random(count) < 0.7
        price = buyers.income.to_numpy() * rng.uniform(0.15, 0.6, count) / parts
        self._buy(month, buyers.index.to_numpy(), price, rng.choice(goods, count), np.ones(count, bool))
        first = month.parts.pop().assign(is_instalment=True, second=lambda rows: rows.second % (28 * DAY))
        for part in range(1, 11):
            marks = [
                f" {part:02d}/{total:02d}" if marked else "" for total, marked in zip(parts, is_numbered, strict=True)
            ]
            month.parts.append(first.assign(step=month.step + part - 1, mark=pd.array(marks, "str"))[part <= parts])

        fickle = month.people[(month.people.role == "refunds") & (month.step >= month.people.starts)]
        price = fickle.income.to_numpy() * rng.uniform(0.3, 0.8, len(fickle))
        self._buy(month, fickle.index.to_numpy(), price, np.full(len(fickle), goods[-1]), np.ones(len(fickle), bool))
        month.parts[-1] = month.parts[-1].assign(second=lambda rows: rows.second % (15 * DAY))
        self._refund(month, month.parts[-1], 20, month.step)

    def _gamble(self, month: MonthRows) -> None:
        people, rng = month.people, month.rng
        rise = trouble(people, "gambling_rise", month.step, 0.10, 0.35)
        counts = rng.poisson(2 * people.gambles + 12 * (rise > 0)) + 3 * (rise > 0)
        stake = people.income.to_numpy() * (0.008 * people.gambles.to_numpy() + rise) / np.maximum(counts, 2)
        person, stake = np.repeat(people.index, counts), np.repeat(stake, counts)
        stake = np.maximum(np.round(stake * rng.lognormal(0, 0.4, len(person)) / 5), 1) * 5
        house = BOOKMAKERS[(person + rng.integers(0, 2, len(person))) % len(BOOKMAKERS)]
        on_card = self._people.has_card.to_numpy()[person] & (rng.random(len(person)) < 0.25)
        by = {"account": np.where(on_card, CARD, CURRENT), "rail": np.where(on_card, "card", "pix_shop"), "mcc": "7995"}
        month.add(person, -stake, "leisure.gambling", merchant=house, **by)
        won = rng.random(len(person)) < 0.08
        month.add(person[won], 2.5 * stake[won], "leisure.gambling", rail="pix_in", merchant=house[won])

    def _move(self, month: MonthRows) -> None:
        people, rng = month.people, month.rng
        loose = people.income * people.spend_rate * self._tastes[people.index, CATEGORIES.index.get_loc("unclassified")]
        for sign, rate, share in ((-1, 5, 0.14), (1, 0.7, 0.08)):
            person = np.repeat(people.index, rng.poisson(rate, len(people)))
            amount = np.maximum(np.round(loose[person] * share * rng.lognormal(0, 0.6, len(person)) / 5), 1) * 5
            friend = self._friends[person * FRIENDS + rng.integers(0, FRIENDS, len(person))]
            label, rail = ("income", "pix_in") if sign > 0 else ("unclassified", "pix_out")
            month.add(person, sign * amount, label, rail=rail, text=friend)
        drawing = month.some(0.7)
        month.add(drawing.index, -(0.4 * loose[drawing.index] + 10).round(-1), "unclassified.cash", what="cash")
        saved = (people.income * people.invest_rate).round(-1)
        month.add(people.index, -saved, "investment.savings", people.payday % 28 + 3, what="save")
        moving = people[(people.role == "own_transfers") & (month.step >= people.starts)]
        amount = (moving.income * rng.uniform(0.5, 2, len(moving))).round(-1)
        self._own_transfer(month, moving, amount, 9)
        self._own_transfer(month, moving, -amount, 22)

    @staticmethod
    def _own_transfer(month: MonthRows, people: pd.DataFrame, amount: pd.Series, day: int) -> None:
        """Into the current account: from their other account here, or in their own name from another bank."""
        here, label = people.has_second_account, "transfer.own_account"
        for account, sign in ((CURRENT, 1), (SECOND, -1)):
            month.add(people.index[here], sign * amount[here], label, day, what="to_own", account=account)
        rail = np.where(amount[~here] > 0, "pix_in", "pix_out")
        month.add(people.index[~here], amount[~here], label, day, rail=rail, text=people.name[~here])

    def _settle_card(self, month: MonthRows, owed: Array) -> None:
        people, label = month.people, "card_payment.card_bill"
        bill = np.maximum(owed[people.index], 0)
        paid = np.round(bill * (1 - trouble(people, "card_revolving", month.step, 0.4, 0.8)), 2)
        month.add(people.index, -paid, label, people.bill_day, what="bill")
        month.add(people.index, paid, label, people.bill_day, what="bill_credit", account=CARD)
        interest = np.where(bill - paid > 1, -CARD_RATE * (bill - paid), 0)
        month.add(people.index, interest, "fees_taxes.interest", 28, what="revolving", account=CARD)

    def _top_up(self, month: MonthRows, expected_low: Array) -> list[pd.DataFrame]:
        """Those who would end far from their cushion, going by last month, move money on the first."""
        people, month.parts = month.people, []
        gap = people.cushion * people.income - expected_low[people.index]
        is_far = (gap > np.where(people.cushion < 0, 0.05, 0.15) * people.income) | (gap < -0.3 * people.income)
        gap, is_saver = gap.round(-1) * is_far, people.invest_rate > 0
        for what, is_one in (("unsave", is_saver & (gap > 0)), ("save", is_saver & (gap < 0))):
            month.add(people.index[is_one], gap[is_one], "investment.savings", 1, what=what)
        self._own_transfer(month, people[~is_saver], gap[~is_saver], 1)
        return month.parts
