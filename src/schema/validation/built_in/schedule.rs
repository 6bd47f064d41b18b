//! The dialect of cron that a CronJob's `schedule` has.

use crate::gocompat::go;

/// Each field's name, lowest and highest value, and the names of its values.
const FIELDS: [(&str, u32, u32, &str); 5] = [
    ("minute", 0, 59, ""),
    ("hour", 0, 23, ""),
    ("day of the month", 1, 31, ""),
    ("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    ("day of the week", 0, 6, "sun mon tue wed thu fri sat"),
];

/// What is wrong with a schedule, if anything.
pub fn error(schedule: &str) -> Option<String> {
    if let Some(descriptor) = schedule.strip_prefix('@') {
        let is_known = ["yearly", "annually", "monthly", "weekly", "daily", "midnight", "hourly"].contains(&descriptor);
        let is_interval = descriptor.strip_prefix("every ").and_then(go::duration).is_some();
        return (!is_known && !is_interval).then(|| "is not a descriptor such as @daily or `@every 1h`".into());
    }
    let fields = Vec::from_iter(schedule.split_whitespace());
    if fields.len() != FIELDS.len() {
        return Some(format!("must have 5 fields, and has {}", fields.len()));
    }
    fields.into_iter().zip(FIELDS).find_map(|(field, (name, min, max, names))| {
        let number = |text: &str| {
            let named = names.split_whitespace().zip(min..).find(|(name, _)| name.eq_ignore_ascii_case(text));
            named.map(|(_, number)| number).or(text.parse().ok()).filter(|number| (min..=max).contains(number))
        };
        let is_valid = |item: &str| {
            let (range, step) = item.split_once('/').unwrap_or((item, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let is_range = matches!(first, "*" | "?") || number(first).zip(number(last)).is_some_and(|(a, b)| a <= b);
            is_range && step.parse::<i64>().is_ok_and(i64::is_positive)
        };
        let is_valid = field.split(',').filter(|item| !item.is_empty()).all(is_valid);
        (!is_valid).then(|| format!("the {name} {field:?} must be `*`, or values and ranges from {min} to {max}"))
    })
}
