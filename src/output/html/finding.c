
#include "output/html/parts.h"
#include "output/html/text.h"
#include "output/sentences.h"
#include "record/names.h"
#include "record/stack.h"

void finding_headline(const struct finding *finding, char text[SENTENCE_SIZE])
{
	const char *name = finding->process.comm[0] ? finding->process.comm
			   : finding->frames	    ? "A sender"
						    : "A process";

	text[0] = '\0';
	if (finding->stalls && finding->impact == IMPACT_HARMLESS)
		text_append(text, SENTENCE_SIZE, "Only harmless stalls");
	else if (finding->stalls)
		text_append(text, SENTENCE_SIZE, "%s: %s, by %s", name, WORDS(stalls, finding),
			    cause_table[finding->cause].title);
	else if (finding->cause == CAUSE_SUSPECTED)
		text_append(text, SENTENCE_SIZE, "No stalls here, but %s suspected at the sender",
			    GROUPED(finding->waits));
	else
		text_append(text, SENTENCE_SIZE, "No stalls");
}

static void print_evidence(FILE *out, const struct finding *finding)
{
	if (finding->stalls)
		html_print(out, "<span class=\"tag\">$$</span> ",
			   finding->impact == IMPACT_UNKNOWN ? "impact " : "",
			   impact_names[finding->impact]);
	if (finding->observed)
		html_print(out, "<span class=\"tag observed\">$ observed</span> ",
			   GROUPED(finding->observed));
	if (finding->stalls > finding->observed)
		html_print(out, "<span class=\"tag inferred\">$ inferred</span>",
			   GROUPED(finding->stalls - finding->observed));
	if (finding->cause == CAUSE_SUSPECTED)
		fputs("<span class=\"tag inferred\">inferred, not counted</span>", out);
	else if (!finding->stalls)
		fputs("<span class=\"tag\">not a stall</span>", out);
}

static void print_fix(FILE *out, const struct finding *finding, const struct sentences *said)
{
	const struct stack *stack = finding_main_site(finding)->stack;

	fputs("<div class=\"fix\">", out);
	if (stack_ownership(stack))
		html_print(out, "<h4>Where</h4><pre><code>$</code></pre>", PLACE(stack));
	html_print(out, "<h4>Fix</h4><p><b>$</b></p>", said->fix);
	if (said->one_liner[0] && strcmp(said->one_liner, said->fix) != 0)
		html_print(out, "<pre><code>$</code></pre>", said->one_liner);
	if (!words_objection(finding))
		html_print(out, "<h4>$</h4><pre><code>$</code></pre>",
			   finding->impact == IMPACT_BLOCKING ? "For now" : "Measure",
			   WORDS(command, finding,
				 finding->impact == IMPACT_BLOCKING ? "fix" : "try"));
	fputs("</div>\n", out);
}

/* Without it, a fleet's findings all look alike. */
static void print_where(FILE *out, const struct finding *finding)
{
	const char *workload = WORDS(workload, finding->process.workload);

	if (*workload || finding->host)
		html_print(out, "<small class=\"where\">$$$</small>", workload,
			   *workload && finding->host ? " on " : "", finding->host ?: "");
}

static void print_duration_cell(FILE *out, const char *label, uint64_t us)
{
	html_print(out, "<td class=\"number\" data-label=\"$\">$</td>", label,
		   us ? DURATION(us) : "\u2013");
}

void finding_print_row(FILE *out, const struct finding *finding, size_t rank, uint64_t worst_us)
{
	fprintf(out, "<tr><td class=\"rank\">%zu</td><th scope=\"row\"><a href=\"#finding-%zu\">",
		rank, rank);
	html_print(out, "$</a>", WORDS(finding, finding));
	print_where(out, finding);
	if (finding->stalled_us && finding->stalled_us <= worst_us)
		fprintf(out, "<span class=\"meter\"><i style=\"width:%.1f%%\"></i></span>",
			100.0 * (double)finding->stalled_us / (double)worst_us);
	html_print(out, "</th><td class=\"cause\"><span>$</span> ",
		   cause_table[finding->cause].title);
	print_evidence(out, finding);
	html_print(out, "</td><td class=\"number\" data-label=\"Stalls\">$</td>",
		   GROUPED(finding->stalls));
	print_duration_cell(out, "Time held", finding->stalled_us);
	print_duration_cell(out, "Median", finding->median_us);
	print_duration_cell(out, "p99", finding->p99_us);
	fputs("</tr>\n", out);
}

static void print_fact(FILE *out, const char *term, const char *text)
{
	if (text && *text)
		html_print(out, "<dt>$</dt><dd>$</dd>\n", term, text);
}

static void print_facts(FILE *out, const struct finding *finding)
{
	struct sentences said;

	sentences_write(finding, &said);
	print_fix(out, finding, &said);
	fputs("<details class=\"more\"><summary>Why, and the evidence</summary><dl>\n", out);
	print_fact(out, "Via", WORDS(via, finding->via));
	print_fact(out, "Cost", WORDS(delayed, finding));
	print_fact(out, "Impact", said.impact);
	print_fact(out, "Pattern", said.pattern);
	print_fact(out, "Why", said.why);
	print_fact(out, "Also", said.alternatives);
	print_fact(out, "Route", said.route);
	print_fact(out, "Stacks", said.stack_note);
	print_fact(out, finding->frames ? "Capture" : "Host", finding->host);
	if (finding->frames)
		html_print(out, "<dt>Filter</dt><dd><code>$</code></dd>\n", said.filter);
	print_fact(out, "Runs in", WORDS(workload, finding->process.workload));
	print_fact(out, "Peer host", finding->peer.host);
	print_fact(out, "Peer in", WORDS(workload, finding->peer.process.workload));
	if (finding->max_us)
		html_print(out, "<dt>Length</dt><dd>median $, p99 $, longest $</dd>\n",
			   DURATION(finding->median_us), DURATION(finding->p99_us),
			   DURATION(finding->max_us));
	print_fact(out, "Timing", WORDS(bounds, finding));
	fputs("</dl>\n", out);
}

static void print_stack(FILE *out, const char *title, const struct stack *stack)
{
	struct excerpt folded = stack_fold(stack);

	if (!folded.count)
		return;
	html_print(out, "<div class=\"stack\"><h4>$</h4><ol start=\"0\">\n", title);
	for (size_t i = 0; i < folded.count; i++)
		html_print(out, "<li>$</li>\n", FRAME(folded.frames[i]));
	fputs("</ol></div>\n", out);
}

static void print_sites(FILE *out, const struct finding *finding)
{
	for (const struct site *site = finding->sites; site < finding->sites + finding->site_count;
	     site++) {
		html_print(out, "<details class=\"site\"$><summary><code>$</code> $</summary>\n",
			   site == finding->sites ? " open" : "", PLACE(site->stack),
			   WORDS(site, site));
		print_stack(out, "Stack of the held write", site->stack);
		print_stack(out, "Stack of the write before it", site->previous_stack);
		fputs("</details>\n", out);
	}
}

static void print_round(FILE *out, const struct finding *finding, size_t index)
{
	uint64_t repeats = finding->rounds[index].repeats;

	diagram_print(
		out, finding, finding->rounds[index].round,
		FORMAT("%s stalled round%s like this", GROUPED(repeats), words_plural(repeats)));
}

static void print_diagrams(FILE *out, const struct finding *finding)
{
	size_t usual = 0;

	for (size_t i = 1; i < finding->round_count; i++)
		if (finding->rounds[i].repeats > finding->rounds[usual].repeats)
			usual = i;
	print_round(out, finding, usual);
	if (finding->first_round)
		diagram_print(out, finding, finding->first_round,
			      "The first round, which was fast");
	for (size_t i = 0; i < finding->round_count; i++)
		if (i != usual)
			print_round(out, finding, i);
}

void finding_print_card(FILE *out, const struct finding *finding, size_t rank)
{
	fprintf(out,
		"<article class=\"card finding\" id=\"finding-%zu\">\n"
		"<header><span class=\"rank\">%zu</span>",
		rank, rank);
	html_print(out, "<div><h3>$</h3><p><b>$</b>: $. ", WORDS(finding, finding),
		   WORDS(cause, finding), WORDS(totals, finding));
	print_evidence(out, finding);
	fputs("</p></div></header>\n<div class=\"columns\"><div>\n", out);
	print_facts(out, finding);
	print_sites(out, finding);
	fputs("</details></div>\n", out);
	if (finding->round_count && finding->impact != IMPACT_HARMLESS) {
		fputs("<div>\n", out);
		if (finding->worst_request)
			request_print(out, finding->worst_request);
		print_diagrams(out, finding);
		fputs("</div>\n", out);
	}
	fputs("</div></article>\n", out);
}
