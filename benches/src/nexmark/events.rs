//! The events of an online auction: persons, the auctions that they open, and their bids.
//!
//! Proportions, hot keys and sizes are those of the Nexmark benchmark. Event `n` happens `n` milliseconds after the
//! start, so no two share a time, and "a key's last bid" has one answer.

use std::fmt::Display;

use chrono::DateTime;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

const SEED: u64 = 2002;
/// 15 seconds before a midnight, so that even a short run has two days.
const START_MS: u64 = 1_767_311_985_000;

/// Of each 50 events, the first is a person, the next three are auctions, and the rest are bids.
const ROUND: u64 = 50;
const AUCTIONS_A_ROUND: u64 = 3;
const FIRST_ID: u64 = 1000;
const ACTIVE_PERSONS: u64 = 1000;
const OPEN_AUCTIONS: u64 = 100;
/// An event may name a person or an auction this far ahead of its creation.
const LEAD: u64 = 10;
/// One person and one auction are hot, until this many more have come.
const HOT_FOR: u64 = 100;
/// On average an auction lasts as long as it takes to open [`OPEN_AUCTIONS`].
const LONGEST_AUCTION_MS: u64 = 2 * OPEN_AUCTIONS * ROUND / AUCTIONS_A_ROUND;

/// The average bytes of values in each kind of event, with 8 for a number or a time. `extra` makes up the rest.
const PERSON_BYTES: usize = 200;
const AUCTION_BYTES: usize = 500;
const BID_BYTES: usize = 100;

const HOT_CHANNELS: [&str; 4] = ["Google", "Facebook", "Baidu", "Apple"];
const OTHER_CHANNELS: u32 = 10_000;
const STATES: [&str; 6] = ["AZ", "CA", "ID", "OR", "WA", "WY"];
const CITIES: [&str; 6] = ["Tucson", "San Diego", "Idaho Falls", "Eugene", "Spokane", "Laramie"];
const FIRST_NAMES: [&str; 6] = ["Ada", "Bruno", "Chen", "Dalia", "Emeka", "Freya"];
const LAST_NAMES: [&str; 6] = ["Alvarez", "Brandt", "Costa", "Dubois", "Eze", "Fujita"];

/// An endless run of events as JSON, the same each time.
pub fn events() -> impl Iterator<Item = String> {
    let mut generator = Generator::new();
    (0..).map(move |number| generator.event(number))
}

/// An event of no kind, an hour after the first `count`. It moves its partition's watermark past every window.
pub fn closing_event(count: u64) -> String {
    format!(r#"{{"event_type":3,"date_time":"{}"}}"#, time(count + 3_600_000))
}

/// The table that q13 joins, as CSV.
pub fn side_input() -> String {
    std::iter::once("id,label\n".into()).chain((0..10_000).map(|id| format!("{id},label-{id}\n"))).collect()
}

struct Generator {
    random: SmallRng,
    /// Random letters, from which all text is cut.
    letters: String,
    /// Each channel's name and URL. The hot ones come first.
    channels: Vec<(String, String)>,
}

impl Generator {
    fn new() -> Self {
        let mut random = SmallRng::seed_from_u64(SEED);
        let letters = (0..1 << 16).map(|_| random.random_range('a'..='z')).collect();
        let mut this = Self { random, letters, channels: Vec::new() };
        for name in HOT_CHANNELS {
            let url = this.url();
            this.channels.push((name.into(), url));
        }
        for number in 0..OTHER_CHANNELS {
            let mut url = this.url();
            if this.random.random_ratio(9, 10) {
                url += &format!("&channel_id={}", number.reverse_bits());
            }
            this.channels.push((format!("channel-{number}"), url));
        }
        this
    }

    fn event(&mut self, number: u64) -> String {
        let (round, place) = (number / ROUND, number % ROUND);
        let (event_type, kind, fields) = match place {
            0 => (0, "person", self.person(round)),
            1..=AUCTIONS_A_ROUND => (1, "auction", self.auction(round * AUCTIONS_A_ROUND + place - 1, round, number)),
            _ => (2, "bid", self.bid((round + 1) * AUCTIONS_A_ROUND - 1, round)),
        };
        format!(r#"{{"event_type":{event_type},"date_time":"{}","{kind}":{{{fields}}}}}"#, time(number))
    }

    fn person(&mut self, person: u64) -> String {
        let name = format!("{} {}", self.pick(&FIRST_NAMES), self.pick(&LAST_NAMES));
        let email = format!("{}@{}.com", self.text(3, 7), self.text(3, 5));
        let card = [(); 4].map(|()| format!("{:04}", self.random.random_range(0..10_000))).join(" ");
        let (id, city, state) = (FIRST_ID + person, self.pick(&CITIES), self.pick(&STATES));
        let extra = self.extra(PERSON_BYTES - 8 - name.len() - email.len() - card.len() - city.len() - state.len());
        format!(r#""id":{id},"name":"{name}","email_address":"{email}","credit_card":"{card}","#)
            + &format!(r#""city":"{city}","state":"{state}","extra":"{extra}""#)
    }

    fn auction(&mut self, auction: u64, last_person: u64, now_ms: u64) -> String {
        let seller = if self.random.random_ratio(3, 4) { hot(last_person) } else { self.active_person(last_person) };
        let (id, category) = (FIRST_ID + auction, self.random.random_range(10..15));
        let (name, description, initial_bid) = (self.text(3, 20), self.text(3, 100), self.price());
        let reserve = initial_bid + self.price();
        let expires = time(now_ms + self.random.random_range(1..=LONGEST_AUCTION_MS));
        let extra = self.extra(AUCTION_BYTES - 6 * 8 - name.len() - description.len());
        format!(r#""id":{id},"item_name":"{name}","description":"{description}","initial_bid":{initial_bid},"#)
            + &format!(r#""reserve":{reserve},"expires":"{expires}","seller":{seller},"category":{category},"#)
            + &format!(r#""extra":"{extra}""#)
    }

    fn bid(&mut self, last_auction: u64, last_person: u64) -> String {
        let auction = if self.random.random() { hot(last_auction) } else { self.recent(last_auction, OPEN_AUCTIONS) };
        // The hot bidder is not the hot seller.
        let bidder =
            if self.random.random_ratio(3, 4) { hot(last_person) + 1 } else { self.active_person(last_person) };
        // Nexmark leaves the channel and the URL out of a bid's size.
        let (price, extra) = (self.price(), self.extra(BID_BYTES - 4 * 8));
        let among = if self.random.random() { 0..HOT_CHANNELS.len() } else { HOT_CHANNELS.len()..self.channels.len() };
        let (channel, url) = &self.channels[self.random.random_range(among)];
        format!(
            r#""auction":{auction},"bidder":{bidder},"price":{price},"channel":"{channel}","url":"{url}","extra":"{extra}""#
        )
    }

    fn active_person(&mut self, last: u64) -> u64 {
        self.recent(last, ACTIVE_PERSONS)
    }

    /// The id of one of the latest `count`, or of one that is about to come.
    fn recent(&mut self, last: u64, count: u64) -> u64 {
        FIRST_ID + self.random.random_range((last + 1).saturating_sub(count)..=last + LEAD)
    }

    /// In cents, from a dollar to a million, with each power of ten as likely as another.
    fn price(&mut self) -> u64 {
        10f64.powf(self.random.random_range(2.0..8.0)).round() as u64
    }

    fn url(&mut self) -> String {
        format!("https://www.example.com/{}/item.htm?query=1", [(); 3].map(|()| self.text(3, 5)).join("/"))
    }

    fn extra(&mut self, average: usize) -> String {
        self.text(average - average / 5, average + average / 5)
    }

    fn text(&mut self, shortest: usize, longest: usize) -> String {
        let start = self.random.random_range(0..self.letters.len() - longest);
        self.letters[start..][..self.random.random_range(shortest..=longest)].into()
    }

    fn pick(&mut self, words: &[&'static str]) -> &'static str {
        words.choose(&mut self.random).copied().unwrap_or_default()
    }
}

fn hot(last: u64) -> u64 {
    FIRST_ID + last / HOT_FOR * HOT_FOR
}

fn time(after_start_ms: u64) -> impl Display {
    let time = DateTime::from_timestamp_millis((START_MS + after_start_ms).cast_signed()).unwrap_or_default();
    time.format("%Y-%m-%dT%H:%M:%S%.3f")
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn events_have_the_proportions_and_hot_keys_of_nexmark() {
        let events: Vec<Value> = events().take(1000).map(|event| serde_json::from_str(&event).unwrap()).collect();
        let of_kind = |kind| events.iter().filter_map(move |event| event.get(kind));
        assert_eq!(["person", "auction", "bid"].map(|kind| of_kind(kind).count()), [20, 60, 920]);
        let share = |field, id: u64| of_kind("bid").filter(|bid| bid[field] == id).count() as f64 / 920.0;
        assert!((0.45..0.6).contains(&share("auction", FIRST_ID)));
        assert!((0.7..0.82).contains(&share("bidder", FIRST_ID + 1)));
    }
}
