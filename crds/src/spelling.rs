//! Suggestions for a mistyped word.

/// The known word that `given` is most likely a misspelling of.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let given = given.chars().take(64).collect::<String>().to_lowercase();
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&given, &word.to_lowercase()), word));
    let (score, word) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score >= 0.8).then(|| word.to_owned())
}
