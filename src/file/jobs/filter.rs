//! Which of a file's tensors a job is about.

use glob::Pattern;

use super::finding::{Refusal, Side};
use crate::{Bundle, ErrorKind, tensor::bundle::SKELETON};

/// A name, or a shell pattern for names.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Glob {
    text: String,
    pattern: Option<Pattern>,
}

impl From<String> for Glob {
    fn from(text: String) -> Self {
        // `*` crosses every separator already, and the crate gives `**` rules of its own.
        let mut stars: Vec<_> = text.chars().collect();
        stars.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        let pattern = Pattern::new(&String::from_iter(stars)).ok();
        Self { text, pattern }
    }
}

impl Glob {
    fn matches(&self, name: &str) -> bool {
        name == self.text || (self.pattern.as_ref()).is_some_and(|pattern| pattern.matches(name))
    }
}

/// Chooses tensors by name, or by shell patterns such as `encoder.*.weight`. The default keeps all.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Filter {
    only: Vec<Glob>,
    exclude: Vec<Glob>,
    is_command: bool,
}

impl Filter {
    /// Keeps the names that match one of `only`, or all if that is empty, unless they match one of `exclude`.
    /// A pattern of `only` that matches nothing is an error of the job.
    pub fn new(only: &[impl AsRef<str>], exclude: &[impl AsRef<str>]) -> Self {
        fn globs(texts: &[impl AsRef<str>]) -> Vec<Glob> {
            texts
                .iter()
                .map(|text| text.as_ref().to_owned().into())
                .collect()
        }
        Self {
            only: globs(only),
            exclude: globs(exclude),
            is_command: false,
        }
    }

    /// The same, for a job whose messages spell options as the command does.
    pub(crate) fn for_command(self) -> Self {
        Self {
            is_command: true,
            ..self
        }
    }

    /// What the caller calls an option.
    pub(crate) fn option(&self, name: &str) -> String {
        match self.is_command {
            true => format!("--{}", name.replace('_', "-")),
            false => name.into(),
        }
    }

    pub(crate) fn keeps(&self, name: &str) -> bool {
        let wanted = self.only.is_empty() || self.only.iter().any(|glob| glob.matches(name));
        wanted && !self.excludes(name)
    }

    pub(crate) fn excludes(&self, name: &str) -> bool {
        self.exclude.iter().any(|glob| glob.matches(name))
    }

    /// Whether `exclude` has this very name, and not only a pattern that happens to match it.
    pub(crate) fn gives_up(&self, name: &str) -> bool {
        self.exclude.iter().any(|glob| glob.text == name)
    }

    /// Refuses an `only` that matches none of these names, which is most likely mistyped.
    pub(crate) fn check(&self, names: &[&str]) -> Result<(), Refusal> {
        let idle = |glob: &&Glob| !names.iter().any(|name| glob.matches(name));
        self.only.iter().find(idle).map_or(Ok(()), |glob| {
            let cause = format!("no tensor matches {} {:?}", self.option("only"), glob.text);
            Err(Refusal::new(
                ErrorKind::Invalid,
                cause,
                suggestion(&glob.text, names),
            ))
        })
    }

    /// A file's names, and then those of `only` that it has and does not list, as a .t7 file may.
    pub(crate) fn candidates<'a>(&'a self, bundle: &'a Bundle) -> Vec<&'a str> {
        let mut names = Vec::from_iter(bundle.names());
        for only in self.only.iter().map(|glob| &*glob.text) {
            if only != SKELETON && bundle.contains(only) && !names.contains(&only) {
                names.push(only);
            }
        }
        names
    }

    /// The one name that is given, or else those that are wanted, in the file's order.
    pub(crate) fn select<'a>(
        &'a self,
        bundle: &'a Bundle,
        name: Option<&'a str>,
    ) -> Result<Vec<&'a str>, Refusal> {
        let mut names = match name {
            Some(name) if bundle.contains(name) => vec![name],
            Some(name) => {
                let cause = format!(
                    "{} has no tensor named {name:?}",
                    Side {
                        bundle,
                        position: 0
                    }
                );
                let hint = suggestion(name, &Vec::from_iter(bundle.names()));
                return Err(Refusal::new(ErrorKind::NotFound, cause, hint));
            }
            None => self.candidates(bundle),
        };
        self.check(&names)?;
        names.retain(|name| self.keeps(name));
        Ok(names)
    }
}

fn suggestion(wanted: &str, names: &[&str]) -> String {
    let likeness = |name: &&str| strsim::sorensen_dice(wanted, name);
    let closest = (names.iter().map(|name| (likeness(name), name)).rev())
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .filter(|(likeness, _)| *likeness >= 0.5);
    match (closest, names) {
        (_, [""]) => "the file is one tensor with no name; leave the name out".into(),
        (Some((_, name)), _) => format!("the closest name is {name:?}"),
        _ => "`dlferry info` lists the names".into(),
    }
}
