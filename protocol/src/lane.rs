//! Keeps large messages from delaying small ones on one WebSocket. It does no I/O.
//!
//! A lane lets only as many bytes be under way as the link delivers in a moment, so no queue builds up in the
//! kernel or in a router. It learns what has arrived from the pongs to its pings, which every peer sends.

use std::{
    collections::VecDeque,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

/// How long a message that passes the lane should have to wait for what is under way.
const DELAY: Duration = Duration::from_millis(200);
const MIN_WINDOW_BYTES: usize = 4 << 10;
/// What a heartbeat can be behind, if a fast link turns slow at once.
const MAX_WINDOW_BYTES: usize = 512 << 10;
const MAX_PIECE_BYTES: usize = 32 << 10;

/// The first byte of a piece.
const MORE: u8 = 0;
const LAST: u8 = 1;

#[derive(Debug)]
pub enum Frame {
    Text(String),
    /// A piece of a message, for a [`Collector`].
    Binary(Vec<u8>),
    Ping(Vec<u8>),
}

pub struct Lane {
    /// Whether the peer takes pieces. Otherwise a message goes whole, and the next waits until it has arrived.
    in_pieces: bool,
    /// The message that is being sent, and how many of its bytes have been.
    message: Option<(Arc<String>, usize)>,
    /// These count bytes from the start of the connection.
    sent: u64,
    pinged: u64,
    arrived: u64,
    pings: VecDeque<Ping>,
    window: usize,
    shortest_trip: Duration,
}

struct Ping {
    at: Instant,
    sent: u64,
    under_way: u64,
}

impl Lane {
    pub fn new(in_pieces: bool) -> Self {
        Self {
            in_pieces,
            message: None,
            sent: 0,
            pinged: 0,
            arrived: 0,
            pings: VecDeque::new(),
            window: MIN_WINDOW_BYTES,
            shortest_trip: Duration::MAX,
        }
    }

    /// How many bytes may be under way.
    pub fn window(&self) -> usize {
        self.window
    }

    /// Whether a message would set off at once. Until then it need not be made, and takes no memory.
    pub fn is_free(&self) -> bool {
        self.message.is_none() && self.is_window_open()
    }

    fn is_window_open(&self) -> bool {
        self.sent - self.arrived < self.window as u64
    }

    /// Only for a lane that is free.
    pub fn begin(&mut self, message: Arc<String>) {
        self.message = Some((message, 0));
    }

    /// What to send now. `None` if that takes another message, or a pong.
    pub fn next_frame(&mut self, now: Instant) -> Option<Frame> {
        let piece_bytes = MAX_PIECE_BYTES.min(self.window / 4);
        if self.sent - self.pinged >= piece_bytes as u64 {
            self.pinged = self.sent;
            self.pings.push_back(Ping { at: now, sent: self.sent, under_way: self.sent - self.arrived });
            return Some(Frame::Ping(self.sent.to_be_bytes().into()));
        }
        if !self.is_window_open() {
            return None;
        }
        let (message, start) = self.message.take()?;
        if start == 0 && (!self.in_pieces || message.len() <= piece_bytes) {
            self.sent += message.len() as u64;
            return Some(Frame::Text(Arc::unwrap_or_clone(message)));
        }
        let end = message.len().min(start + piece_bytes);
        let is_last = end == message.len();
        let piece = [&[if is_last { LAST } else { MORE }], &message.as_bytes()[start..end]].concat();
        self.sent += (end - start) as u64;
        self.message = (!is_last).then_some((message, end));
        Some(Frame::Binary(piece))
    }

    /// Takes in the payload of a pong, which also stands for all earlier ones.
    pub fn hear_pong(&mut self, payload: &[u8], now: Instant) {
        let Some(index) = self.pings.iter().position(|ping| ping.sent.to_be_bytes() == payload) else {
            return;
        };
        let Some(ping) = self.pings.drain(..=index).next_back() else { return };
        let trip = now.duration_since(ping.at).max(Duration::from_micros(1));
        self.shortest_trip = self.shortest_trip.min(trip);
        let deliverable = ping.under_way as f64 * (self.shortest_trip + DELAY).div_duration_f64(trip);
        // The window grows only by what has arrived, since a traffic shaper lets a first burst through at any speed.
        let grown = self.window + (ping.sent - self.arrived) as usize;
        self.window = grown.min(deliverable as usize).clamp(MIN_WINDOW_BYTES, MAX_WINDOW_BYTES);
        self.arrived = ping.sent;
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadPiece {
    #[error("a message is larger than {0} bytes")]
    TooLarge(usize),
    #[error("a piece of a message is malformed")]
    Malformed,
}

/// Puts the pieces of a peer's messages together.
pub struct Collector {
    message: Vec<u8>,
    limit: usize,
}

impl Collector {
    pub fn new(limit: usize) -> Self {
        Self { message: Vec::new(), limit }
    }

    /// Returns the message with its last piece.
    pub fn add(&mut self, piece: &[u8]) -> Result<Option<Vec<u8>>, BadPiece> {
        let [mark @ (MORE | LAST), data @ ..] = piece else { return Err(BadPiece::Malformed) };
        if self.message.len() + data.len() > self.limit {
            return Err(BadPiece::TooLarge(self.limit));
        }
        self.message.extend_from_slice(data);
        Ok((*mark == LAST).then(|| mem::take(&mut self.message)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends a message over a link with an endless queue. Returns the time that it took, and the longest queue.
    fn transfer(message: &str, bytes_per_second: f64, round_trip: Duration) -> (Duration, Duration) {
        let mut lane = Lane::new(true);
        let mut collector = Collector::new(message.len());
        let mut pongs = VecDeque::new();
        let start = Instant::now();
        let mut now = start;
        let mut busy_until = start;
        let mut longest_queue = Duration::ZERO;
        lane.begin(Arc::new(message.into()));
        loop {
            match lane.next_frame(now) {
                Some(Frame::Binary(piece)) => {
                    let takes = Duration::from_secs_f64(piece.len() as f64 / bytes_per_second);
                    busy_until = busy_until.max(now) + takes;
                    longest_queue = longest_queue.max(busy_until - now);
                    if let Some(whole) = collector.add(&piece).unwrap() {
                        assert!(whole == message.as_bytes());
                        return (busy_until - start, longest_queue);
                    }
                }
                Some(Frame::Ping(payload)) => pongs.push_back((busy_until + round_trip, payload)),
                Some(Frame::Text(_)) => panic!("it went whole"),
                None => {
                    let (at, payload) = pongs.pop_front().expect("a lane that waits has sent a ping");
                    now = at;
                    lane.hear_pong(&payload, now);
                }
            }
        }
    }

    #[test]
    fn a_link_of_any_speed_is_kept_busy_with_a_short_queue() {
        let message = "größe".repeat(1 << 20);
        for bytes_per_second in [8e3, 125e3, 1.25e6] {
            for round_trip in [1, 40, 150].map(Duration::from_millis) {
                let (took, queue) = transfer(&message, bytes_per_second, round_trip);
                let case = format!("{bytes_per_second} B/s, {round_trip:?}: {took:?}, {queue:?}");
                assert!(took.as_secs_f64() < 1.3 * message.len() as f64 / bytes_per_second, "{case}");
                assert!(queue < Duration::from_secs(1), "{case}");
            }
        }
    }

    #[test]
    fn a_peer_that_takes_no_pieces_gets_one_large_message_at_a_time() {
        let mut lane = Lane::new(false);
        let now = Instant::now();
        lane.begin(Arc::new("x".repeat(1 << 20)));
        assert!(matches!(lane.next_frame(now), Some(Frame::Text(text)) if text.len() == 1 << 20));
        let Some(Frame::Ping(payload)) = lane.next_frame(now) else { panic!("no ping") };
        lane.hear_pong(&u64::MAX.to_be_bytes(), now);
        assert!(!lane.is_free());
        lane.hear_pong(&payload, now);
        assert!(lane.is_free());
    }

    #[test]
    fn pieces_past_the_limit_or_without_a_mark_are_refused() {
        let mut collector = Collector::new(3);
        assert_eq!(collector.add(&[]), Err(BadPiece::Malformed));
        assert_eq!(collector.add(&[7, 1]), Err(BadPiece::Malformed));
        assert_eq!(collector.add(&[MORE, 1, 2]), Ok(None));
        assert_eq!(collector.add(&[LAST, 3, 4]), Err(BadPiece::TooLarge(3)));
    }
}
