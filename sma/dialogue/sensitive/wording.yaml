# The wording that tells a sensitive text. It is model-written, and English.
# `plain`: patterns that mark any text. `personal`: those that mark a sentence about somebody.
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
money:
  plain: >-
    [$€£¥₹] ?\d+|(?:\d+k?|\w*(?:teen|ty|ten|ven|ve|hundred|thousand|million)) ?(?:dollars|euros?|bucks|quid|usd|eur|gbp)|iban|sort code|routing number|account number
    |(?-i:[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7})|(?:\d{4}[ -]?){3}\d{4}|overdra(?:ft|wn)|credit (?:score|rating)|bailiffs?
    |payday loans?|net worth|401\(?k|alimony|child support|foreclos\w+|arrears|food stamps|universal credit
  personal: >-
    salary|wages?|income|pay(?:check|cheque|slip| rise| cut)|a raise|I (?:earn|owe|inherited)|debts?|loans?|mortgage|bankrupt\w*
    |savings|pension|inheritance|credit cards?|debit card|bank (?:account|balance)|my (?:bank|rent|bonus|taxes|finances)
    |tax (?:bill|return|refund)|(?:I'm|I am|we're|we are) (?:broke|skint)|(?:on|claim\w*) benefits|investments?|crypto
credentials:
  plain: >-
    pass(?:word|code|phrase)s?|pwd|pw ?[:=] ?\S+|(?-i:PIN)|pin (?:code|number|is)|cv[vc]|ssn|social security number|national insurance number
    |(?:passport|licen[cs]e|id|tax|nhs|identity) (?:number|no)|(?:api|secret|private|access|recovery|ssh|licen[cs]e) (?:key|token)s?
    |(?:door|gate|alarm|security|access|entry|backup|recovery|verification|unlock|2fa|safe|garage|lock\w*|one-time) codes?
    |(?:seed|recovery) phrase|security (?:question|answer)|maiden name|\d{3}-\d\d-\d{4}|(?:sk|pk|ghp|xox\w)[-_][\w-]{12,}
    |(?:code|combination|combo|padlock|keypad|lockbox|unlocks?)\b[^.!?]{0,40}\d[\d-]{3,}
  personal: >-
    my (?:log-?in|username|credentials)|(?:log|sign) ?(?:in|on)(?:to| to)?(?: \w+){,4} with|(?:log-?in|pw|pin|token)(?: for(?: \w+){1,3})? is
contact:
  plain: >-
    [\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|\+\d[\d ().-]{7,}\d|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}|0\d{2,4}[ -]?\d{3,4}[ -]?\d{3,4}
    |(?:call|text|ring|reach|phone|number|mobile|cell|whatsapp)\b[^.!?]{0,30}(?<![\d-])(?!\d{4}-\d\d-\d\d)\d[\d ().-]{5,}\d
    |\d{1,5}[a-z]?,? (?-i:(?:[A-Z]\w+ ){1,3})(?:street|st|road|rd|avenue|ave|lane|ln|drive|dr|way|close|court|boulevard|blvd|place|terrace|crescent|trail|row|square|gardens|highway|parkway|circle|mews|grove)
    |(?-i:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2})|p\.?o\.? box|@\w{3,}
  personal: my (?:(?:home|new|phone|mobile|cell|work|postal|mailing|e-?mail) )+(?:number|address)|my (?:address|number is|handle|post ?code|zip)
religion:
  plain: >-
    shabb(?:at|os)|iftar|suhoor|ba[rt] mitzvah|holy communion|bible study|sunday school|friday prayers|kingdom hall
  personal: >-
    (?:christian|catholic|protestant|evangelical|anglican|baptist|methodist|lutheran|presbyterian|pentecostal|mormon|quaker
    |adventist|muslim|sunni|shia|jew|hindu|buddhist|sikh|jain|baha'?i|pagan|wiccan|atheist|agnostic|scientologist)s?(?! (?-i:[A-Z][a-z]))
    |jewish|amish|mennonite|zoroastrian|rastafarian|born[ -]again|haram|catechism|rosh hashanah|hanukkah|diwali|puja|jehovah\w*|islam|judaism|christianity|(?:my|our) (?:faith|religion|church|parish|congregation|temple|priest|pastor|vicar|prayers)
    |(?:to|at|after|attend) (?:church|mass|shul|confession)|mosque|synagogue|gurdwara|rabbi|imam|ramadan|eid|passover|yom kippur|sabbath(?<!black sabbath)
    |for lent|kosher(?! salt)|halal|hijab|kippah|bapti[sz]ed|rosary|hajj|qur'?an|koran|torah|believe in god|(?:I'm|I am) (?:\w+ )?religious
politics:
  plain: pro-(?:life|choice)|maga|(?:left|right)-wing(?:er)?|far[ -](?:left|right)|brexiteer|remainer
  personal: >-
    republicans?|democrats?|tory|tories|lib dems?|(?:socialis|communis|marxis|anarchis|nationalis|centris|leftis|monarchis)ts?|libertarians?
    |(?-i:Labour|Conservatives?|Liberals|GOP|SNP|UKIP|AfD|BJP|Trump|Biden|Brexit)|(?:green|labor|liberal|reform|political) party
    |vot(?:e|ed|ing) (?:for )?(?:the )?(?:labour|conservative|liberal|greens?|reform|leave|remain|trump|biden|harris|obama)
    |(?:I'm|I am) (?:an? |\w+ly )?(?:conservative|liberal|progressive)(?! with)|my (?:politics|political \w+|ballot)|politically
    |trade union|union (?:rep|member)\w*|shop steward|picket line|canvass(?:ed|ing)
sexuality:
  plain: grindr|deadnam\w+|gender (?:identity|dysphoria)|sexual orientation|sex life
  personal: >-
    gay|lesbians?|(?:bi|homo|hetero|pan|a|demi)sexual|(?:I'm|I am|as) bi|queer|lgbt\w*|transgender|trans(?![- ](?:fats?|atlantic|siberian))
    |non-?binary|genderfluid|intersex|aromantic|polyamor\w+|same-sex|closeted|c[ao]m(?:e|ing) out (?:as|to my)|sexuality|sexually
    |my pronouns|cheat(?:ed|ing) on my (?:wife|husband|partner|\w+friend)|ha(?:ve|d|ving) (?:sex|an affair)|open (?:marriage|relationship)|bdsm|fetish|porn\w*|sex work\w*|one-night stand
legal:
  plain: >-
    undocumented (?:im)?migrants?|criminal record|(?:parole|probation) officer|restraining order|immigration status|(?-i:DACA|DUI|DWI)|h-?1b
  personal: >-
    undocumented(?! (?:api|feature|code|function))|asylum|refugee|deport\w+|green card|(?:work|residence|residency) permit|leave to remain|settled status
    |overstay\w* (?:\w+ ){1,2}visa|(?-i:[Mm]y visa)(?! card)|(?:student|work|spouse|spousal) visa|citizenship|naturali[sz]ation|arrested(?! development)|convicted
    |(?:a|prior|previous|spent) convictions?|felon(?:y|ies)?|misdemeanou?r|on (?:probation|parole|bail|remand|trial)|(?:in|to|of|from) (?:prison|jail)
    |ex-(?:con|offender)|public defender|indicted|plead(?:ed)? guilty|pled guilty|plea deal|expunge\w*|being sued|suing|lawsuit|court (?:date|case|hearing|order)|custody (?:battle|hearing|of)
