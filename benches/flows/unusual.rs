//! The `handler` workload: flags a payment of more than twice its user's mean so far.

use serde::{Deserialize, Serialize};
use swiftwater::prelude::*;

#[derive(Deserialize)]
pub struct Payment {
    id: i64,
    amount: i64,
    sent_us: i64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct History {
    n: i64,
    total: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Judged {
    user_id: String,
    id: i64,
    usual: i64,
    flagged: bool,
    sent_us: i64,
}

pub struct Unusual;

impl Handler for Unusual {
    type Key = String;
    type Input = Payment;
    type Output = Judged;
    type State = ValueState<History>;

    fn state(&self) -> Self::State {
        ValueState::new("history")
    }

    fn on_row(&self, payment: Payment, history: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        let Payment { id, amount, sent_us } = payment;
        let History { n, total } = history.get().copied().unwrap_or_default();
        history.set(History { n: n + 1, total: total + amount });
        let usual = total.checked_div(n).unwrap_or(amount);
        cx.emit(Judged { user_id: cx.key().clone(), id, usual, flagged: amount > 2 * usual, sent_us });
        Ok(())
    }
}
