# How sensitive texts are told. It is model-written, and English.
# `plain`: patterns that mark any text. `personal`: those that mark a sentence about somebody.
# `examples`: a text is also marked when its vector lies much nearer these than the `harmless`.
health:
  plain: >-
    diagnos(?:ed|is)|prescri(?:bed|ption)s?|medications?|meds|antidepressants?|antibiotics?|insulin|inhalers?|epipen
    |chemo\w*|dialysis|biopsy|diabet\w+|asthma\w*|epilep\w+|arthritis|cancer|tumou?rs?|leuka?emia|hiv|hepatitis|herpes
    |stds?|bipolar|schizophreni\w+|adhd|ptsd|ocd|autis\w+|dementia|alzheimer\w*|parkinson\w*|eczema|migraines?|lupus
    |crohn\w*|c(?:o?e)liac|ibs|sclerosis|hypertension|thyroid|seizures?|panic attacks?|eating disorder|anorexi\w+|bulimi\w+
    |miscarr\w+|abortion|ivf|pregnan\w+|menopaus\w+|rehab|alcoholi(?:c|sm)(?! (?:drink|bever))|suicid\w+|overdos\w+
    |blood (?:pressure|sugar|test|type|work|thinner)s?|allerg(?:y|ies|ic)|intoleran(?:t|ce)|\d+ ?(?:mg|mcg)
    |\w{3,}(?:itis|ectomy|oscopy|a?emia|oxetine|azepam|statin|cillin|mycin|sartan|prazole|formin)(?<!academia)(?<!bohemia)
    |(?:onc|cardi|neur|dermat|gyna?ec|endocrin|rheumat|ur|gastroenter)ologists?|psychiatrists?
  personal: >-
    (?:my|the|a) (?:doctor|gp|therapist|counsell?or|physio\w*|dentist|midwife|surgeon)|in (?:the )?hospital|hospitali[sz]ed
    |surgery|therapy|symptoms?|pills?|my tablets|dose|injections?|depress(?:ed|ion)|anxiety|insomnia|chronic|disease|disorder
    |illness|infection|injur(?:y|ed)|disab(?:led|ility)|wheelchair|cholesterol|mri|x-ray|stroke|heart (?:attack|condition)
    |my (?:kidneys?|liver|lungs?|scans?)|sober|addict(?:ion|ed to (?:alcohol|drugs|pain\w+|gambling))|covid|flu|fever|sick leave|medical|I weigh
  examples:
    - I was diagnosed with a serious illness.
    - I take medicine for my condition every day.
    - My doctor changed my dose.
    - I am having an operation next month.
    - I see a therapist about my mental health.
    - I have been feeling depressed and anxious.
    - I am allergic to it and carry something for that.
    - My test results came back abnormal.
    - I am expecting a baby.
    - We are having fertility treatment.
    - I am in recovery and have not had a drink in a year.
    - My back and knee hurt all the time.
    - I get dizzy and short of breath.
    - I have a heart problem.
    - I was in the hospital last week.
    - I cannot sleep at night without help.
    - They found a lump and want to scan it.
    - I am losing my hearing and my sight.
    - My stomach condition is flaring up again.
    - I broke a bone and have a cast.
    - I have a rash on my skin that will not heal.
    - I struggle with food and my weight.
    - My mother is very ill.
    - I have been clean and sober for months, and go to meetings.
    - I go in for treatment three times a week.
money:
  plain: >-
    [$€£¥₹] ?\d+|(?:\d+k?|\w*(?:teen|ty|ten|ven|ve|hundred|thousand|million)) ?(?:dollars|euros?|bucks|quid|usd|eur|gbp)|iban|sort code|routing number|account number
    |(?-i:[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7})|(?:\d{4}[ -]?){3}\d{4}|overdra(?:ft|wn)|credit (?:score|rating)|bailiffs?
    |payday loans?|net worth|401\(?k|alimony|child support|foreclos\w+|arrears|food stamps|universal credit
  personal: >-
    salary|wages?|income|pay(?:check|cheque|slip| rise| cut)|a raise|I (?:earn|owe|inherited)|debts?|loans?|mortgage|bankrupt\w*
    |savings|pension|inheritance|credit cards?|debit card|bank (?:account|balance)|my (?:bank|rent|bonus|taxes|finances)
    |tax (?:bill|return|refund)|(?:I'm|I am|we're|we are) (?:broke|skint)|(?:on|claim\w*) benefits|investments?|crypto
  examples:
    - I earn about sixty thousand a year.
    - I am deep in debt and behind on my payments.
    - I have that much in my savings account.
    - We cannot afford the rent this month.
    - I took out a loan from the bank.
    - My card was declined and my account is empty.
    - I lost a lot of money on shares.
    - I came into some money when my aunt died.
    - I owe the tax office.
    - My pay was cut and money is tight.
    - I borrowed money from my family.
    - I lost my wages gambling.
    - We are paying off the house.
    - I live on unemployment payments.
    - My retirement fund is worth a lot.
    - Collectors keep calling about my unpaid bills.
    - I spent a lot of money on it.
    - I have almost nothing left to last until payday.
    - We rely on a food bank and charity to get by.
    - I had to pawn and sell things to pay the bills.
    - The court takes part of my wages.
credentials:
  plain: >-
    pass(?:word|code|phrase)s?|pwd|(?-i:PIN)|pin (?:code|number|is)|cv[vc]|ssn|social security number|national insurance number
    |(?:passport|licen[cs]e|id|tax|nhs|identity) (?:number|no)|(?:api|secret|private|access|recovery|ssh|licen[cs]e) (?:key|token)s?
    |(?:door|gate|alarm|security|access|entry|backup|recovery|verification|unlock|2fa|safe|garage|lock\w*|one-time) codes?
    |(?:seed|recovery) phrase|security (?:question|answer)|maiden name|\d{3}-\d\d-\d{4}|(?:sk|pk|ghp|xox\w)[-_][\w-]{12,}
    |(?:code|combination|combo|padlock|keypad|lockbox|unlocks?)\b[^.!?]{0,40}\d[\d-]{3,}
  personal: my (?:log-?in|username|credentials)|(?:log|sign) ?in with
  examples:
    - My password is this.
    - The PIN for my card is 1234.
    - The code to get in the door is 5678.
    - I log in to my account with this name and secret.
    - The answer to my security question is my first pet.
    - My passport and identity number is 123456789.
    - Here is my access token.
    - The combination of the safe is 12 34 56.
    - I unlock my phone with these digits.
    - The spare key is hidden under the mat.
    - To join my wifi, type this.
    - I set the lock to these numbers.
    - I have to say this secret word to prove that it is me.
    - These are the recovery words for my wallet.
contact:
  plain: >-
    [\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|\+\d[\d ().-]{7,}\d|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}|0\d{2,4}[ -]?\d{3,4}[ -]?\d{3,4}
    |(?:call|text|ring|reach|phone|number|mobile|cell|whatsapp)\b[^.!?]{0,30}(?!\d{4}-\d\d-\d\d)\d[\d ().-]{5,}\d
    |\d{1,5}[a-z]?,? (?-i:(?:[A-Z]\w+ ){1,3})(?:street|st|road|rd|avenue|ave|lane|ln|drive|dr|way|close|court|boulevard|blvd|place|terrace|crescent|trail|row|square|gardens|highway|parkway|circle|mews|grove)
    |(?-i:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2})|p\.?o\.? box|@\w{3,}
  personal: my (?:(?:home|new|phone|mobile|cell|work|postal|mailing|e-?mail) )+(?:number|address)|my (?:address|number is|handle|post ?code|zip)
  examples:
    - My phone number is 555 0100.
    - You can email me at this address.
    - I live at number 12 on this street, flat 3.
    - Send the parcel to my home address.
    - Message me on Signal, this is my handle.
    - Call or text me on my mobile.
    - My house is the one on the corner with the red door.
    - My username on that app is this, so add me.
harmless:
  examples:
    - I watched a drama about doctors.
    - Scientists are researching new treatments.
    - I am sick of this weather.
    - I eat healthy food and go running.
    - I do yoga to relax.
    - I am tired after a long day.
    - I am addicted to this show.
    - The economy and the markets are in the news.
    - I sat by the river.
    - I collect old coins and stamps.
    - I love a bargain at the market.
    - We played a board game.
    - I write code for fun.
    - I solved a puzzle with a secret message.
    - I play the piano.
    - I forgot my umbrella on the bus.
    - I called my friend for a chat.
    - I need to write an email to my team.
    - I wrote a letter and a postcard.
    - My neighbourhood has a nice park.
    - I am decorating my house and garden.
    - I post photos on social media.
    - My computer is slow.
    - I am cooking dinner for my family.
    - I am so sorry to hear that, and I am here for you.
    - My lucky number is seven.
    - The train leaves at 10:45.
