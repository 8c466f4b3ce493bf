//! Where Kubernetes reads a schedule differently.
//!
//! There a week ends on day 6, so an open step such as `1/6` never reaches Sunday as 7. A day field is
//! unrestricted if any of its items is `*` or `*/1`, where here the first has to be `*`. It also takes `?` in
//! every field, empty items, and numbers with a plus sign.

use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::Schedule;

/// Two readings of a schedule differ by a whole weekday or day of the month, which shows within this many.
const DAYS_COMPARED: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Minute,
    Hour,
    Day,
    Month,
    Weekday,
}

impl Field {
    const ALL: [Self; 5] = [Self::Minute, Self::Hour, Self::Day, Self::Month, Self::Weekday];

    fn range(self) -> RangeInclusive<u32> {
        match self {
            Self::Minute => 0..=59,
            Self::Hour => 0..=23,
            Self::Day => 1..=31,
            Self::Month => 1..=12,
            Self::Weekday => 0..=6,
        }
    }

    fn value(self, word: &str) -> Option<u32> {
        let names = match self {
            Self::Month => "jan feb mar apr may jun jul aug sep oct nov dec",
            Self::Weekday => "sun mon tue wed thu fri sat",
            _ => "",
        };
        let named =
            names.split_whitespace().zip(self.range()).find(|(name, _)| name.eq_ignore_ascii_case(word));
        named.map(|(_, value)| value).or_else(|| word.parse().ok()).filter(|it| self.range().contains(it))
    }

    /// `None` if Kubernetes refuses it.
    fn rewrite(self, text: &str) -> Option<String> {
        let items = text.split(',').filter(|item| !item.is_empty()).map(|item| self.rewrite_item(item));
        let items = items.collect::<Option<Vec<_>>>().filter(|items| !items.is_empty())?;
        let is_unrestricted = matches!(self, Self::Day | Self::Weekday)
            && items.iter().any(|item| item == "*" || item == "*/1");
        Some(if is_unrestricted { "*".into() } else { items.join(",") })
    }

    fn rewrite_item(self, item: &str) -> Option<String> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse::<u32>().ok().filter(|step| *step > 0)?)),
            None => (item, None),
        };
        let (first, last) = range.split_once('-').map_or((range, None), |(first, last)| (first, Some(last)));
        let range = match (first, last, step) {
            ("*" | "?", ..) => "*".into(),
            (_, Some(last), _) => (self.value(first)? <= self.value(last)?).then(|| range.to_owned())?,
            (_, None, Some(step))
                if self == Self::Weekday && (7 - self.value(first)?).is_multiple_of(step) =>
            {
                format!("{}-6", self.value(first)?)
            }
            _ => self.value(first).map(|_| range.to_owned())?,
        };
        let range = range.replace('+', "");
        Some(step.map_or(range.clone(), |step| format!("{range}/{step}")))
    }
}

impl Schedule {
    /// What to write here for the times that Kubernetes gives this schedule. `None` if it has those times as
    /// it is, or if Kubernetes refuses it.
    pub fn as_in_kubernetes(schedule: &str) -> Option<String> {
        let written: [&str; 5] = schedule.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
        let fields = Field::ALL.iter().zip(written).map(|(field, text)| field.rewrite(text));
        let fields = fields.collect::<Option<Vec<_>>>()?;
        let differs = fields != written
            && (Self::new(schedule, "UTC").is_err()
                || first_days(&written[2..].join(" ")) != first_days(&fields[2..].join(" ")));
        differs.then(|| fields.join(" "))
    }
}

fn first_days(day_fields: &str) -> Option<Vec<Timestamp>> {
    let schedule = Schedule::new(&format!("0 0 {day_fields}"), "UTC").ok()?;
    let days = std::iter::successors(Some(Timestamp::UNIX_EPOCH), |day| schedule.next_after(*day));
    Some(days.take(DAYS_COMPARED).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_would_differ_is_rewritten() {
        for (written, wanted) in [
            ("0 0 * * 1/6", Some("0 0 * * 1-6/6")),
            ("0 0 * * Mon/2", Some("0 0 * * 1-6/2")),
            ("0 0 1 * */1", Some("0 0 1 * *")),
            ("0 0 */1 * 1", Some("0 0 * * 1")),
            ("0 0 1,* * 1", Some("0 0 * * 1")),
            ("0 0 1 * +1", Some("0 0 1 * 1")),
            ("? 1,,2 * ? *", Some("* 1,2 * * *")),
            ("0 0 * * 2/2", None),
            ("0 0 * * 0,1/6", None),
            ("0 0 */1 * *", None),
            ("0 0 */2 * 1", None),
            ("5/10 */1 ? JAN-MAR mon-fri", None),
            ("0 0 L * 1/6", None),
            ("0 0 * * 7/1", None),
            ("@daily", None),
        ] {
            assert_eq!(Schedule::as_in_kubernetes(written).as_deref(), wanted, "{written}");
        }
    }

    #[test]
    fn a_schedule_keeps_its_own_meaning_and_its_rewriting_has_that_of_kubernetes() {
        let days = |schedule: &str| {
            let schedule = Schedule::new(schedule, "UTC").unwrap();
            let all =
                std::iter::successors("2027-02-28T12:00Z".parse().ok(), |day| schedule.next_after(*day));
            all.skip(1).take(3).map(|day| day.strftime("%a %m-%d").to_string()).collect::<Vec<_>>().join(", ")
        };
        for (schedule, here, there) in [
            ("0 0 * * 1/6", "Mon 03-01, Sun 03-07, Mon 03-08", "Mon 03-01, Mon 03-08, Mon 03-15"),
            ("0 0 1 * */1", "Mon 03-01, Tue 03-02, Wed 03-03", "Mon 03-01, Thu 04-01, Sat 05-01"),
        ] {
            assert_eq!(days(schedule), here);
            assert_eq!(days(&Schedule::as_in_kubernetes(schedule).unwrap()), there);
        }
    }
}
