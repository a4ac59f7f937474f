# Model-written templates that look like revisions of those in invented.yaml, under the labels
# of threads.py. Only the `new` ones are. {old} is the value that holds, and {v} another.
employer:
  new: ["I joined {v}.", "I joined {v} last week.", "I joined {v} on Monday.", "I now work for {v}.",
    "I work at {v} now.", "I started at {v} yesterday.", "I work for {v}.", "I work at {v}.", "I'm at {v} now."]
  also: ["I don't work at {v}.", "I used to work at {v}.", "I never worked for {v}.", "My wife works at {v}.",
    "Sam joined {v}.", "My friend got a job at {v}.", "I once interned at {v}.", "I applied to {v}.",
    "{v} offered me a job and I said no.", "I'm interviewing at {v}.", "{v} is one of our clients.",
    "I joined a chess club.", "My boss left {old}.", "I got promoted at {old}.",
    "I'm starting at {v} next spring.", "I volunteer at {v} on Sundays.", "I almost quit {old}.",
    "I trained at {v}.", "I bank with {v}.", "I own shares in {v}."]
  idle: ["I wish I worked at {v}.", "If I worked at {v} I'd be rich.", "Should I join {v}?",
    "I don't feel like going to {old} today.", "Imagine I work for {v}."]
city:
  new: ["I live in {v} now.", "I moved to {v} yesterday.", "We moved to {v} in May.", "I live in {v}."]
  also: ["I don't live in {v}.", "I used to live in {v}.", "I grew up in {v}.", "My parents live in {v}.",
    "Priya moved to {v}.", "My son has moved to {v}.", "I'm moving to {v} next year.", "I might move to {v}.",
    "I'm in {v} this week.", "I work in {v}.", "I visited {v} last week.", "I've never lived in {v}.",
    "We're thinking about relocating to {v}.", "I lived in {v} as a student.", "I'm not from {old} originally.",
    "I moved my desk to the window.", "She lives in {v}.", "I'm flying to {v} tomorrow.",
    "I was born in {v}.", "I was raised in {v}.", "I'm originally from {v}.", "My hometown is {v}.",
    "I was born and bred in {v}.", "I got married in {v}.", "I studied in {v}.", "My brother lives in {v}.",
    "My sister lives in {v}.", "I have family in {v}.", "I was born in {v}, in 1988."]
  idle: ["I wish I lived in {v}.", "Should I move to {v}?", "Suppose I moved to {v}.", "I'd love to live in {v}."]
job:
  also: ["I'm not a {v}.", "I used to be a {v}.", "My mother is a {v}.", "I'm training to be a {v}.",
    "I'm a vegan.", "I'm a father of two.", "I'm a night owl.", "I hired a {v}.", "He became a {v}."]
  idle: ["I wish I were a {v}.", "Pretend I'm a {v}.", "Some days I feel like a {v}."]
car:
  also: ["My partner drives a {v}.", "I rented a {v} on holiday.", "My first car was a {v}.", "I test drove a {v}.",
    "I don't drive a {v}.", "I drive a {v} for work.", "I also drive a {v}.", "I drive a {v}.",
    "My neighbour sold his {old}.", "I'm going to sell my {old} next year."]
  idle: ["I'd love to drive a {v}.", "Should I sell my {old}?"]
like:
  also: ["My brother hates {old}.", "My kids don't like {old}.", "I used to hate {old}.",
    "She has gone off {old}.", "I haven't had time for {old} this week."]
  idle: ["I'm not in the mood for {old} today.", "No {old} for me tonight.", "I don't fancy {old} right now.",
    "I don't really feel like {old} this evening.", "Let's skip {old} this time.", "Why do people hate {old}?",
    "I can't face {old} this morning.", "don't want {old} today"]
dislike:
  also: ["My partner loves {old}.", "I used to like {old}.", "I put up with {old} once for a friend."]
  idle: ["I wish I liked {old}.", "Why does everyone love {old}?"]
