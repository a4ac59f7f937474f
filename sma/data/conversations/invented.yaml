# Model-written templates for invented threads. {v} is a value, and {old} the one it replaces.
# A person has one value at a time for each of `single`, and any number for each of `multiple`.
names: &names [Ann, Boris, Chiara, Dev, Elif, Farid, Grace, Hugo, Ines, Jonas, Keiko, Liam, Maya,
  Noor, Oscar, Priya, Rafael, Sofia, Tom, Uma, Wei, Yara, Zoe, Max, Luna, Milo, Bella, Sam]
cities: &cities [Lisbon, Oslo, Denver, Toronto, Munich, Osaka, Nairobi, Leeds, Austin, Lyon, Seattle,
  New York, Buenos Aires, Melbourne, Chicago, Madrid, Mumbai, Dublin, Cape Town, Zurich]
firms: &firms [Northwind, Contoso, Bluepeak Labs, Siemens, Fabrikam, Redwood Bank, Spotify, Orbital,
  Tesco, Vertex Systems, Amazon, Halden & Co, IBM, Lumen Health, Airbus, Pixelworks, the city hospital,
  Toyota, Volvo, Samsung, Starbucks, Apple, Pfizer, Nike, Boston Dynamics, Deutsche Bahn, a law firm]
jobs: &jobs [nurse, teacher, data analyst, chef, lawyer, carpenter, product manager, pilot,
  software developer, pharmacist, designer, bus driver]

single:
  employer:
    values: *firms
    say: ["I work at {v}.", "I work for {v}.", "My employer is {v}.", "I'm employed by {v}.",
      "I have a job at {v}.", "I'm working at {v}.", "{v} is the company I work for.",
      "I work as an engineer at {v}.", "My job is at {v}."]
    change: ["I've joined {v}.", "I started at {v} this week.", "I got a new job at {v}.",
      "I left {old} and now work for {v}.", "I changed jobs and I'm at {v} now.",
      "{v} hired me last month.", "I switched employers to {v}.", "I just started working at {v}.",
      "I accepted an offer from {v}.", "I quit {old} to join {v}.",
      "I had my first week at {v}.", "I landed a role with {v}.", "I'm with {v} these days, it's a new job.",
      "I signed a contract with {v} and start on Monday.", "I took a job at {v}.", "I now work at {v}.",
      "I moved to a position at {v}.", "It was my first day at {v}.", "I have a new job, at {v}.",
      "I've moved on to a role at {v}.", "My new employer is {v}.", "I work for {v} now."]
    end: ["I quit my job at {old}.", "I no longer work at {old}.", "I was laid off from {old}.",
      "I don't work for {old} anymore."]
  city:
    values: *cities
    say: ["I live in {v}.", "I'm based in {v}.", "My home is in {v}.", "I'm living in {v}.",
      "{v} is where I live.", "I have a flat in {v}, where I live.", "I reside in {v}.",
      "We live in {v}.", "We're settled in {v}.", "I call {v} home."]
    change: ["I moved to {v}.", "I've relocated to {v}.", "We just moved from {old} to {v}.",
      "I left {old} and settled in {v}.", "I moved to {v} last week.", "I now live in {v}.",
      "We've moved house to {v}."]
    end: ["I don't live in {old} any more.", "I no longer live in {old}."]
  job:
    values: *jobs
    say: ["I'm a {v}.", "I work as a {v}.", "I am a {v} by profession.", "I make my living as a {v}."]
    change: ["I retrained and became a {v}.", "I changed careers and I'm a {v} now.",
      "I was promoted to {v}."]
    end: ["I'm not a {old} anymore.", "I stopped working as a {old}."]
  car:
    values: [Toyota Corolla, Honda Civic, Tesla, Ford Focus, Volvo, red Mazda, Kia, Subaru Outback,
      Renault, van, hybrid]
    say: ["I drive a {v}.", "My car is a {v}.", "I get around in a {v}."]
    change: ["I traded in my {old} for a {v}.", "I sold my {old} and bought a {v}.",
      "I replaced my car with a {v}."]
    end: ["I sold my {old}.", "I got rid of the {old}."]
  phone:
    values: [Pixel, iPhone, Samsung Galaxy, Fairphone, Nokia, Motorola]
    say: ["My phone is a {v}.", "I use a {v} as my phone."]
    change: ["I switched my phone to a {v}.", "I upgraded from my {old} to a {v}."]
  number:
    values: [555-0142, 555-0178, 555-0109, 555-0163, 555-0121]
    say: ["My phone number is {v}.", "You can reach me on {v}.", "My number is {v}."]
    change: ["My new number is {v}.", "I changed my phone number to {v}."]
  email:
    values: [kit@example.com, k.lee@example.org, home@example.net, jo42@example.com]
    say: ["My email is {v}.", "My email address is {v}."]
    change: ["My new email address is {v}.", "I changed my email to {v}."]
  address:
    values: [12 Elm Street, 4 Harbour Road, 88 King Avenue, 301 Mill Lane]
    say: ["My address is {v}.", "My postal address is {v}."]
    change: ["My new address is {v}.", "My address has changed to {v}."]
  age:
    values: ["24", "29", "33", "41", "47", "58"]
    say: ["I'm {v} years old.", "I am {v}.", "My age is {v}."]
    change: ["I just turned {v}.", "Correction: I'm {v} years old."]
  name:
    values: *names
    say: ["My name is {v}.", "Call me {v}.", "I'm called {v}.", "Hi, I'm {v}."]
    change: ["I go by {v} these days.", "I changed my name to {v}."]
  manager:
    values: *names
    say: ["My manager is {v}.", "I report to {v}.", "{v} is my boss.", "My boss is called {v}."]
    change: ["{v} has taken over as my manager.", "My new boss is {v}."]
    end: ["{old} is no longer my manager."]
  partner:
    values: *names
    say: ["I'm dating {v}.", "My partner is {v}.", "I'm in a relationship with {v}.",
      "My girlfriend is {v}.", "I'm married to {v}."]
    change: ["I've started seeing {v}, my new partner."]
    end: ["{old} and I broke up.", "I split up with {old}.", "{old} and I got divorced."]
  doctor:
    values: [Dr. Okafor, Dr. Lind, Dr. Mehta, Dr. Rossi]
    say: ["My doctor is {v}.", "{v} is my family doctor."]
    change: ["I switched doctors to {v}."]
  studies:
    values: [physics, law, economics, art history, medicine, linguistics]
    say: ["I study {v} at university.", "My major is {v}.", "I'm doing a degree in {v}."]
    change: ["I changed my major to {v}.", "I dropped {old} and study {v} instead."]
    end: ["I dropped out of my {old} degree."]
  diet:
    values: [vegetarian, vegan, pescatarian]
    say: ["I'm {v}.", "I follow a {v} diet.", "I am a {v}.", "I'm {v}, so I never eat beef.",
      "I don't touch steak because I'm {v}."]
    change: ["I've gone {v}.", "I became {v} this year."]
    end: ["I'm not {old} any more.", "I gave up being {old}."]
  waking:
    values: [5 am, "6:30", 7 o'clock, 9 am]
    say: ["I wake up at {v}.", "I usually get up at {v}."]
    change: ["I've started getting up at {v}."]
  commute:
    values: [bike, train, bus, car, tram]
    say: ["I commute by {v}.", "I get to the office by {v}."]
    change: ["I've switched to commuting by {v}."]
  salary:
    values: ["$48,000", "$62,000", "$75,500", "$90,000"]
    say: ["I earn {v} a year.", "My salary is {v}."]
    change: ["I got a raise to {v}.", "My salary went up to {v}."]
  weight:
    values: [62 kg, 70 kg, 81 kg, 165 pounds]
    say: ["I weigh {v}.", "My weight is {v}."]
    change: ["My weight is down to {v}."]
  birthday:
    values: [3 March, July 19, 30 October, December 2]
    say: ["My birthday is {v}.", "I was born on {v}."]
  hometown:
    values: *cities
    say: ["I grew up in {v}.", "I was born in {v}.", "I'm originally from {v}."]
  relative's employer:
    nouns: &relatives [sister, brother, mother, father, wife, son, cousin, neighbour, best friend]
    values: *firms
    say: ["My {noun} works at {v}.", "My {noun} has a job at {v}."]
    change: ["My {noun} has joined {v}."]
  relative's job:
    nouns: *relatives
    values: *jobs
    say: ["My {noun} is a {v}.", "My {noun} works as a {v}."]
  relative's city:
    nouns: *relatives
    values: *cities
    say: ["My {noun} lives in {v}.", "My {noun} is based in {v}."]
    change: ["My {noun} moved to {v}."]
  relative's name:
    nouns: [sister, brother, mother, wife, son, daughter, dog, cat, horse]
    values: *names
    say: ["My {noun} is called {v}.", "My {noun}'s name is {v}.", "I have a {noun} named {v}.",
      "{v} is my {noun}."]
  choice:
    preference: true
    nouns:
      flights: [morning, evening, overnight]
      answers: [short, detailed]
      units: [metric, imperial]
      meetings: [online, in-person]
      rooms: [smoking, non-smoking]
    say: ["I prefer {v} {noun}.", "I'd always choose {v} {noun}."]
    change: ["I prefer {v} {noun} now.", "I've come to prefer {v} {noun}."]
  favourite:
    preference: true
    nouns:
      colour: [blue, green, orange, purple, black]
      season: [spring, summer, autumn, winter]
      movie: [Alien, Casablanca, Spirited Away, Heat]
      food: [lasagne, pho, paella, dumplings]
      team: [Arsenal, the Lakers, Ajax, the Yankees]
      author: [Tolstoy, Le Guin, Murakami]
      dessert: [tiramisu, flan, apple pie]
      beverage: [lemonade, stout, espresso]
      singer: [Adele, Prince, Bjork]
      song: [Imagine, Hey Jude, Jolene]
      book: [Dune, Emma, Beloved]
      animal: [the otter, the owl, the elephant]
      city: *cities
    say: ["My favourite {noun} is {v}.", "The {noun} I like best is {v}.", "My favorite {noun} is {v}."]
    change: ["{v} has become my favourite {noun}."]

multiple:
  pets:
    values: [dog called Rex, cat named Pepper, parrot, rabbit called Clover, dog named Biscuit, goldfish,
      dog, cat, hamster, tortoise, horse, puppy, kitten]
    say: ["I have a {v}.", "I own a {v}.", "We've got a {v}.", "I adopted a {v}.", "I keep a {v} at home."]
    end: ["My {old} passed away.", "I don't have my {old} anymore."]
  languages:
    values: [French, German, Swahili, Mandarin, Portuguese, Polish, Thai, Greek, Korean]
    say: ["I speak {v}.", "I'm studying {v} in the evenings.", "I'm fluent in {v}.", "I can speak {v}.", "I know {v} well."]
  allergies:
    values: [peanuts, shellfish, penicillin, pollen, cats, gluten, latex, bee stings, dust, eggs]
    say: ["I'm allergic to {v}.", "I have an allergy to {v}.", "I react badly to {v}, it's an allergy.",
      "I have a severe {v} allergy.", "{v} gives me an allergic reaction."]
    end: ["It turns out I'm no longer allergic to {old}."]
  conditions:
    values: [asthma, diabetes, migraines, high blood pressure, insomnia]
    say: ["I have {v}.", "I was diagnosed with {v}.", "I suffer from {v}.", "I take medication for {v}."]
    end: ["I don't have {old} any more."]
  playing:
    values: [the piano, tennis, the violin, chess, football, the drums, badminton, the flute,
      the trumpet, the bass, golf, poker, volleyball, the viola, squash]
    say: ["I play {v}.", "I've been playing {v} for years.", "I've started playing {v}.",
      "I play {v} on Sundays."]
    end: ["I stopped playing {old}.", "I gave up {old}.", "I don't play {old} anymore."]
  things:
    values: [kayak, telescope, sewing machine, road bike, piano, tent, film camera, motorbike,
      guitar, sailboat, drone, cabin]
    say: ["I own a {v}.", "I have a {v}.", "I bought a {v}.", "I just got a new {v}."]
    end: ["I sold my {old}.", "I gave my {old} away."]
  travels:
    values: [Peru, Iceland, Vietnam, Morocco, Canada, Greece, Lisbon, Osaka]
    say: ["I've been to {v}.", "I visited {v} last year.", "I travelled around {v} once."]
  friends:
    values: *names
    say: ["I have a friend called {v}.", "{v} is a good friend of mine.", "I'm friends with {v}."]
  family:
    values: [daughter called Mia, son named Leo, twin brother, older sister, niece named Ivy,
      younger brother, daughter called Ruth, son called Omar]
    say: ["I have a {v}.", "I've got a {v}."]
  habits:
    values: [swim, meditate, volunteer at a shelter, go running, bake bread, do yoga, knit]
    say: ["I {v} every week.", "I {v} regularly.", "I {v} at weekends."]
    end: ["I no longer {old}."]
  skills:
    values: [Python, Rust, SQL, Excel, Photoshop, Java, Linux, Figma]
    say: ["I use {v} at work.", "I know {v}.", "I'm learning {v}."]
    end: ["I stopped using {old}."]
  past jobs:
    values: [Kodak, Blockbuster, Nokia, Pan Am, a bakery, Woolworths, Enron, Atari, Compaq]
    say: ["I used to work at {v}.", "Years ago I worked for {v}.", "I once had a job at {v}."]
  past homes:
    values: [Hanoi, Porto, Quito, Perth, Krakow]
    say: ["I used to live in {v}.", "I lived in {v} as a student.", "Years ago I lived in {v}."]
  colleagues:
    values: [Nadia, Kurt, Lola, Ravi, Sven, Bea]
    say: ["I work with {v}.", "My colleague {v} sits next to me.", "My friend {v} lives abroad.",
      "{v} is on my team."]
  chores:
    values: [call the plumber, pay the rent, book a haircut, return the parcel, file my taxes]
    say: ["I need to {v}.", "I have to {v} this week.", "Remind me to {v}."]
    end: ["I managed to {old}, so that's done.", "I no longer need to {old}."]
  traits:
    values: [colour-blind, an early bird, a Buddhist, scared of spiders, tall, a twin, shy,
      a blood donor, right-handed, a homeowner, Canadian, dyslexic, a night owl, retired]
    say: ["I am {v}.", "I'm {v}."]
  routines:
    values: [wear contact lenses, collect vinyl records, drink black coffee, keep a diary,
      sing in a choir, grow tomatoes, coach a youth team, read before bed, take vitamin D,
      rent an allotment, use a standing desk, work from home on Fridays, run a book club,
      walk the dog at noon, drive my kids to school, cook on Sundays, write short stories]
    say: ["I {v}.", "I usually {v}."]
    end: ["I don't {old} anymore."]

tastes:
  like: ["I like {v}.", "I love {v}.", "I really enjoy {v}.", "I'm a big fan of {v}.", "I adore {v}.",
    "I prefer {v}.", "I'm very fond of {v}.", "I have a strong preference for {v}.",
    "I can't get enough of {v}.", "I always go for {v} when I have the choice.",
    "I'm only interested in {v}, nothing else appeals to me."]
  dislike: ["I dislike {v}.", "I hate {v}.", "I don't like {v}.", "I can't stand {v}.",
    "I avoid {v}.", "I have a strong aversion to {v}.", "I'm not a fan of {v}.", "I detest {v}.",
    "I do not enjoy {v} at all.", "I find {v} unbearable and stay away from it.",
    "I refuse to have anything to do with {v}.", "I have no interest in {v}."]
  soured: ["I don't like {v} anymore.", "I've gone off {v}.", "I no longer enjoy {v}.",
    "I used to love {v}, but I'm sick of it.", "I've grown to hate {v}."]
  warmed: ["I've come to love {v}.", "I used to hate {v} but it has grown on me."]
  topics:
    "Can you suggest something for dinner?": [sushi, spicy food, mushrooms, pizza, olives, seafood,
      Thai curry, Greek food, French cooking, Korean food, blue cheese, chocolate, broccoli, pasta]
    "What should {I} drink?": [coffee, green tea, red wine, beer, sparkling water]
    "Which tea should {I} order?": [black tea, mint tea, iced tea, jasmine tea, herbal tea]
    "Which music suits {I}?": [folk music, dance music, classical music, soul music, pop music]
    "Which sweets should {I} get?": [dark chocolate, milk chocolate, white chocolate, mint chocolate]
    "Which shade suits {I}?": [the colour pink, the colour grey, the colour navy, the colour gold]
    "Which cuisine should {I} try?": [Indian food, Mexican food, Turkish food, street food, fast food]
    "What should {I} listen to?": [jazz, heavy metal, opera, country music, podcasts]
    "Find a film for tonight.": [horror movies, romantic comedies, documentaries, westerns]
    "Where should {I} stay on holiday?": [large resorts, camping, hostels, boutique hotels, cruises]
    "What exercise should {I} try?": [running, hiking, weightlifting, team sports, cycling]
    "How should {I} learn statistics?": [video lectures, group projects, textbooks, hands-on practice]
    "What should {I} wear to the party?": [bright colours, wool clothes, high heels, formal suits]
    "Recommend a game.": [board games, first-person shooters, puzzles, multiplayer games]
    "Where should {I} travel next?": [Venice, Prague, Kyoto, Seoul, Cairo, Vienna, Scotland, Mexico]
    "Which fruit should {I} buy?": [mangoes, grapes, cherries, plums, oranges, melon, figs]
    "What hobby might suit {I}?": [pottery, baking, fishing, drawing, climbing, dancing, photography]
    "Which weather suits {I}?": [fog, hot weather, thunderstorms, cold mornings, wind, winter]
    "What pet should {I} get?": [birds, puppies, snakes, rabbits, kittens]
    "What should {I} read?": [thrillers, biographies, science fiction, philosophy, Dickens, manga]
