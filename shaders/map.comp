void main() {
    int thread = GROUP * {{ threads }} + LOCAL;
    {{ body | indent }}
}
