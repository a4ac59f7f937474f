// The panel that tells of one label, one concept, or what a search found.

const SORTS = {
  Gists: (episode) => episode.gist,
  Pinned: (episode) => episode.pinned,
  Pending: (episode) => episode.pending,
  "Set aside": (episode) => episode.aside,
};
const HEADINGS = { similar: "Similar to", confused: "Confused with", other: "Linked by a rule to" };

const heading = (text) => html("h3", {}, text);
const paragraph = (...parts) => html("p", { class: "quiet" }, parts);
const linkTo = (node) => html("a", { href: `#${node.to}` }, html("bdi", {}, node.name));

function chips(title, nodes, make) {
  const box = html("div", { class: "chips" });
  return nodes.length && [heading(title), box, paged(box, nodes, make, 24)];
}

function chip({ other: node, times }) {
  const { owner } = node;
  const more = [node !== owner && node.name.toLowerCase(), times && `×${number(times)}`];
  return html("a", { href: `#${node.to}` }, dot(owner.colour), cut(owner.name),
    more.map((text) => text && quiet(text)));
}

const labelChip = (label) => chip({ other: label });
const mostFirst = (links) => links.sort((a, b) => b.times - a.times);

function conceptChip(concept) {
  const facts = joined([concept.input, `${number(concept.seen)} seen`]);
  const attributes = { href: `#${concept.to}`, "aria-current": concept === chosen };
  return html("a", attributes, cut(concept.name), quiet(facts));
}

// `pattern` has one group, so that what it matches is at the odd places.
const marked = (text, pattern) =>
  pattern ? text.split(pattern).map((part, n) => (n % 2 ? html("mark", {}, part) : part)) : text;

function episodeItem(episode, pattern) {
  const { id, text, image, gist, source } = episode;
  const [label, concept] = [labels.get(episode.label ?? 0), concepts.get(episode.concept)];
  const guess = labels.get(episode.guess);
  const badge = (name) => html("span", { class: "badge" }, name);
  const facts = joined([
    `id ${id}`,
    count(episode.bits ?? 0, "bit"),
    size(episode.bytes),
    count(episode.uses ?? 0, "use"),
    label !== chosen?.owner && linkTo(label),
    concept && concept !== chosen && linkTo(concept),
    guess && ["inferred as ", linkTo(guess)],
    source && html("bdi", {}, source),
  ]);
  return html("li", { class: "episode" },
    image && html("img", { src: `data:image/png;base64,${image}`, alt: `Episode ${id}` }),
    html("div", {},
      text && html("p", { class: "text", dir: "auto" }, marked(text, pattern)),
      gist && html("p", {}, badge("gist"), `The mean of ${count(gist, "example")}`),
      paragraph(episode.pinned && badge("pinned"), episode.pending && badge("pending"),
        episode.aside && badge("set aside"), facts)));
}

// Newest first, with a button for each sort that is among them. The memory has `total`.
function episodeList(title, episodes, total = episodes.length, pattern = null) {
  if (!total) return null;
  const [holder, buttons] = [html("div"), html("div", { class: "chips more" })];
  const sorts = Object.entries({ All: () => true, ...SORTS })
    .map(([name, test]) => [name, episodes.filter(test).reverse()])
    .filter(([, own]) => own.length);
  for (const [name, own] of sorts) {
    const button = html("button", {}, `${name} ${number(own.length)}`);
    button.onclick = () => {
      const list = html("ul");
      for (const each of buttons.children) each.setAttribute("aria-current", each === button);
      refill(holder, list, paged(list, own, (episode) => episodeItem(episode, pattern), 40));
    };
    buttons.append(button);
  }
  buttons.firstChild?.onclick();
  const lack = `The page has ${number(episodes.length)} of these ${number(total)}.`;
  const note = total > episodes.length && paragraph(lack);
  return [heading(title), note, sorts.length > 1 && buttons, holder];
}

const neighbours = (node) =>
  Object.entries(HEADINGS).map(([kind, title]) =>
    chips(title, mostFirst(node.links.filter((own) => own.kind === kind)), chip));

function labelDetails(label) {
  const parent = labels.get(label.parent);
  const facts = joined([
    label.id && themeName(label.theme),
    label.id && `${count(label.seen, "example")} seen`,
    `${count(label.episodes, "episode")} kept`,
    label.gists && count(label.gists, "gist"),
    size(sum(label.bytes)),
  ]);
  const waits = !label.concepts.length && label.listed.some(SORTS.Pending);
  return [
    html("h2", { dir: "auto", class: "text" }, label.name),
    paragraph(facts),
    label.description && html("p", { class: "text", dir: "auto" }, label.description),
    label.id && waits && paragraph("It gets a concept and edges at the next consolidation."),
    label.id && !label.seen && paragraph("It has no examples yet."),
    chips("Strongest terms", label.terms, (term) => html("span", { dir: "auto" }, term)),
    label.rules.length && heading("Strongest rules"),
    label.rules.map((rule) => html("p", { class: "text", dir: "auto" }, rule)),
    chips("A kind of", parent ? [parent] : [], labelChip),
    chips("Its kinds", label.children, labelChip),
    chips("Concepts", label.concepts, conceptChip),
    neighbours(label),
    episodeList("Episodes", label.listed, label.episodes),
    episodeList("Unlabelled episodes inferred to have it", label.guessed),
  ];
}

function conceptDetails(concept) {
  const kept = `${count(concept.episodes, "episode")} kept`;
  return [
    html("h2", {}, concept.name),
    paragraph(joined([linkTo(concept.owner), `${count(concept.seen, "example")} seen`, kept])),
    concept.inferred && paragraph("Of the unlabelled episodes that are taken to have this label."),
    concept.owner.concepts.length > 1 && chips("Concepts", concept.owner.concepts, conceptChip),
    neighbours(concept),
    episodeList("Episodes", concept.listed, concept.episodes),
  ];
}

function searchDetails({ pattern, matching, episodes }) {
  return [
    html("h2", {}, "Search"),
    html("p", { class: "quiet", role: "status" },
      `${count(matching.length, "label")} and ${count(episodes.length, "episode")} found`,
      data.left_out && ", among those that the page has"),
    chips("Labels", matching, labelChip),
    episodeList("Episodes", episodes, episodes.length, pattern),
  ];
}

function overview() {
  if (!named.length && !data.totals.episodes) {
    return [html("h2", {}, "This memory is empty"), paragraph("Teach it with sma learn.")];
  }
  const encoders = data.kinds.map((kind) => [kind.name, kind.encoder].filter(Boolean).join(": "));
  const times = (label) => sum(label.links.map((own) => own.times));
  const confused = named.filter(times).map((other) => ({ other, times: times(other) }));
  return [
    html("h2", {}, "Overview"),
    paragraph("Each disc is a theme, and each dot a label, with its concepts as small dots above " +
      "it. A square is a parent, and an outline means a description. Choose one to look inside."),
    paragraph("Drag to move and scroll to zoom. On the map, the arrow keys, +, − and 0 do the " +
      "same. / searches, and Esc comes back here."),
    heading(encoders.length > 1 ? "Encoders" : "Encoder"),
    paragraph(joined(encoders)),
    chips("Most often confused", mostFirst(confused).slice(0, 8), chip),
    episodeList("Episodes", data.episodes, data.totals.episodes),
  ];
}
