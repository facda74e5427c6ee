//! The right side of `like`, in which `*` is any run of characters and nothing else is special.

#[derive(Debug)]
pub(crate) struct Glob(Box<str>);

impl Glob {
    pub(super) fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// Whether it has to search the text, and not only look at its ends.
    pub(super) fn searches(&self) -> bool {
        self.0.find('*') != self.0.rfind('*')
    }

    /// Linear: the first occurrence of each part is as good as any later one, so it never goes back.
    pub(super) fn matches(&self, text: &str) -> bool {
        let Some((head, rest)) = self.0.split_once('*') else { return *self.0 == *text };
        let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
        let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
        let after = |text, part| str::split_once(text, part).map(|(_, after)| after);
        between.and_then(|text| middle.split('*').try_fold(text, after)).is_some()
    }
}
