- name: Read the machines and check them
  hosts: all
  become: true
  tasks:
    - name: Gather facts
      ansible.builtin.setup:
        gather_subset: ["!all", min, hardware, network, virtual]

    - name: Read what the facts leave out
      ansible.builtin.shell: |
        ss -Hlntup
        ip -4 route show
        ls /etc/rancher /var/snap/microk8s 2>/dev/null
        for program in iptables tar gzip awk flock; do command -v $program; done
      register: seen
      changed_when: false

    - name: Check each machine
      ansible.builtin.assert:
        quiet: true
        that:
          - ansible_facts.distribution in ["Debian", "Ubuntu"]
          - ansible_facts.architecture in ["x86_64", "aarch64"]
          - ansible_facts.processor_vcpus >= 2 and ansible_facts.memtotal_mb >= 2560
          - inventory_hostname in ansible_facts.all_ipv4_addresses
          - "'k3s' not in seen.stdout"

    - name: Check that the machines differ
      run_once: true
      ansible.builtin.assert:
        quiet: true
        that: >-
          ansible_play_hosts | map('extract', hostvars, ['ansible_facts', 'machine_id'])
          | unique | length == ansible_play_hosts | length
